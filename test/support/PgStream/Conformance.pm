# Conformance.pm: what every dialect must do, through public SQL alone.  docs/testing.md describes it.
package PgStream::Conformance;

use strict;
use warnings;

use Exporter 'import';
use PgStream::Extremes qw(extremes);
use Test::More;

our @EXPORT_OK = qw(conform);

my $ITEMS = 'pgstream_items';
my $TYPES = 'pgstream_types';

sub literal { my ($text) = @_; return q{'} . $text =~ s/'/''/gr . q{'}; }

sub remote
{
	my ($run, $sql) = @_;
	return $run->{target}->sql("SELECT pgstream.execute('$run->{name}', ${\ literal($sql) })");
}

sub foreign
{
	my ($run, $name, $table, $options) = @_;
	return $run->{target}->sql(
		"CREATE FOREIGN TABLE $run->{name}.$name () SERVER $run->{name}
		   OPTIONS (schema_name ${\ literal($run->{schema}) }, table_name '$table'${\ ($options // '') })");
}

# After the statements, the items are these.  A new connection reads them, so they have been committed.
sub leaves
{
	my ($run, $what, $sql, $expected) = @_;
	my $path = "SET search_path = $run->{name}";

	return is(
		$run->{target}->messages("$path; $sql") . $run->{target}->sql(
			"$path; SELECT string_agg(concat_ws(':', id, note, amount), ' ' ORDER BY id) FROM items i (id, note, amount)"),
		$expected, "$run->{name}: $what");
}

# Names are in whichever case the source folds them to.
sub lower_columns
{
	my ($run, $table) = @_;
	my $target = $run->{target};

	$target->sql(qq{ALTER TABLE $run->{name}.$table RENAME "$_->[0]" TO ${\ lc $_->[0] }}) for @{ $target->rows(
		"SELECT attname FROM pg_attribute WHERE attrelid = '$run->{name}.$table'::regclass AND attname ~ '[A-Z]'") };
	return;
}

sub reading
{
	my ($run) = @_;
	my ($target, $name) = @$run{qw(target name)};

	remote($run, "INSERT INTO $ITEMS VALUES ($_)") for "1, 'a', 10", "2, 'B', NULL", '3, NULL, 30';
	foreign($run, $_->[0], $ITEMS, $_->[1]) for ['items'], [ merging => ", mode 'merge'" ],
	  [ tail => ", query_col 'id', settle_time '100ms', polling_interval '50ms', fetch_size '100'" ];
	lower_columns($run, $_) for qw(items merging tail);

	leaves($run, 'scan', 'SELECT', '1:a:10 2:B 3:30');
	is( $target->sql(
			"SET search_path = $name; SELECT count(*), sum(amount) FROM items WHERE id > 1;
			 SELECT count(*) FROM items WHERE note = 'b'; SELECT id FROM items ORDER BY amount DESC LIMIT 1;
			 SELECT count(*) FROM items a JOIN items b USING (id)"),
		"2|30\n0\n2\n3", "$name: conditions, order and a join");
	is( $target->sql(
			qq{CREATE SCHEMA ${name}_import; IMPORT FOREIGN SCHEMA "$run->{schema}" FROM SERVER $name INTO ${name}_import;
			   SELECT string_agg(lower(column_name), ' ' ORDER BY ordinal_position) FROM information_schema.columns
				WHERE table_schema = '${name}_import' AND lower(table_name) = '$ITEMS'}),
		'id note amount', "$name: import");
	return;
}

sub writing
{
	my ($run) = @_;

	leaves($run, @$_)
	  for [ insert => "INSERT INTO items VALUES (4, 'd', 40), (5, NULL, NULL)", '1:a:10 2:B 3:30 4:d:40 5' ],
	  [ update => "UPDATE items SET note = 'c', amount = amount + 1 WHERE id IN (3, 4)", '1:a:10 2:B 3:c:31 4:c:41 5' ],
	  [ delete => "DELETE FROM items WHERE note = 'c' OR id = 5",                        '1:a:10 2:B' ],
	  [ 'remote default' => "INSERT INTO items (id, note) VALUES (3, 'c')",                    '1:a:10 2:B 3:c:7' ],
	  [ merge => "INSERT INTO merging VALUES (1, 'a', 10), (3, 'm', 1), (4, 'n', 2)", '1:a:10 2:B 3:m:1 4:n:2' ],
	  [ rollback => 'BEGIN; DELETE FROM items; INSERT INTO items VALUES (9); ROLLBACK', '1:a:10 2:B 3:m:1 4:n:2' ];

	like(
		$run->{target}->messages("\\set VERBOSITY verbose\nINSERT INTO $run->{name}.items VALUES (8), (1)"),
		qr/ERROR:  23/, "$run->{name}: a duplicate key is the row's fault");
	my $savepoint = 'BEGIN; DELETE FROM items WHERE id > 2; SAVEPOINT s; DELETE FROM items; ROLLBACK TO s; COMMIT';
	if ($run->{savepoints} // 1)
	{
		leaves($run, 'savepoint', $savepoint, '1:a:10 2:B');
	}
	else
	{
		like($run->{target}->messages("SET search_path = $run->{name}; $savepoint"),
			qr/has been lost/, "$run->{name}: without savepoints, a partial rollback fails the transaction");
	}
	leaves($run, 'truncate', 'TRUNCATE items', '');
	return;
}

sub pumping
{
	my ($run) = @_;
	my ($target, $name) = @$run{qw(target name)};

	$target->sql(
		"SET search_path = $name; INSERT INTO items SELECT n, 'row ' || n, n FROM generate_series(1, 250) n;
		 CREATE TABLE copy (LIKE tail); SELECT pgstream.create_pump('$name', source => 'tail', target => 'copy');
		 SELECT pgstream.start_pump('$name')");
	$target->wait_for("SELECT count(*) >= 250 FROM $name.copy");
	remote($run, "INSERT INTO $ITEMS VALUES (251, 'row 251', 251)");
	$target->wait_for("SELECT max(id) = 251 FROM $name.copy");
	is($target->sql("SELECT count(*), sum(amount) FROM $name.copy WHERE note = 'row ' || id"), '251|31626', "$name: pump");
	$target->sql("SELECT pgstream.stop_pump('$name'); SELECT pgstream.wait_pump('$name')");
	return;
}

# The values are cast to the type that the catalog gave the column, and back.
sub round_trips
{
	my ($run) = @_;
	my ($target, $name) = @$run{qw(target name)};
	my @types = extremes($run->{types});

	remote($run, "CREATE TABLE $TYPES (id integer NOT NULL PRIMARY KEY, "
		  . join(', ', map { "c$_ $types[$_][0]" } keys @types) . ')');
	push @{ $run->{tables} }, $TYPES;
	foreign($run, 'types', $TYPES);
	lower_columns($run, 'types');
	for my $i (keys @types)
	{
		my ($remote, $local, @values) = @{ $types[$i] };
		my $id = 100 * $i;
		my @rows;
		for my $value (@values, 'NULL')
		{
			my $stored = ref $value && $run->{uri} !~ /\A(?:jdbc:)?postgres/;
			push @rows, sprintf '(%d, (%s)::%s, %d)', ++$id, ref $value ? $value->[0] : $value, $local, $stored;
			remote($run, "INSERT INTO $TYPES (id, c$i) VALUES ($id, $value->[1])") if $stored;
		}
		my $rows = join ', ', @rows;
		my $type = $target->sql(
			"SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = '$name.types'::regclass AND attname = 'c$i'");

		is( $target->messages(
				"SET TimeZone = 'Asia/Kolkata'; CREATE TEMP TABLE sent (id, value, stored) AS VALUES $rows;
				 INSERT INTO $name.types (id, c$i) SELECT id, value::$type FROM sent WHERE stored = 0;
				 SET TimeZone = 'America/Lima';
				 DO \$\$DECLARE r record; BEGIN
				   FOR r IN SELECT value, c$i FROM sent LEFT JOIN $name.types t USING (id)
							 WHERE t.id IS NULL OR c${i}::$local IS DISTINCT FROM value
				   LOOP RAISE WARNING '% came back as %', left(r.value::text, 80), left(r.c${i}::text, 80); END LOOP;
				 END\$\$"),
			'', "$name: extremes of \"$remote\"");
	}
	return;
}

# Takes target, name, uri, schema, types (a dialect's name), and optionally user, password, options and savepoints.
sub conform
{
	my (%run) = @_;
	my %login = (user_name => $run{user}, password => $run{password});
	my $login = join ', ', map { "$_ " . literal($login{$_}) } grep { defined $login{$_} } sort keys %login;

	$run{target}->sql(
		"CREATE SCHEMA $run{name};
		 CREATE SERVER $run{name} FOREIGN DATA WRAPPER pgstream OPTIONS (uri ${\ literal($run{uri}) }"
		  . ($run{options} ? ", $run{options}" : '') . ");
		 CREATE USER MAPPING FOR CURRENT_USER SERVER $run{name}" . ($login ? " OPTIONS ($login)" : ''));
	remote(\%run, "CREATE TABLE $ITEMS (id integer NOT NULL PRIMARY KEY, note varchar(20), amount integer DEFAULT 7)");
	$run{tables} = [$ITEMS];

	for my $part (\&reading, \&writing, \&pumping, \&round_trips)
	{
		eval { $part->(\%run); 1 } or fail("$run{name}: $@");
	}
	remote(\%run, "DROP TABLE $_") for @{ $run{tables} };
	return;
}

1;
