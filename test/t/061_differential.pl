# Random queries give the same rows from a foreign table as from a local copy.  SEED and QUERIES choose others.
use strict;
use warnings;
use PgStream::Test;
use Test::More;

my $seed    = $ENV{SEED}    // 1;
my $queries = $ENV{QUERIES} // 250;

# For each kind of source: its types, and values that only it has.
my %kinds = (
	postgres => {
		types => { at => 'timestamp', stamp => 'timestamptz', name => 'varchar(10)', huge => 'numeric(20,0)' },
		extra => { day => ["'infinity'"], price => ["'NaN'"] }
	},
	sqlite => {
		types => { at => 'datetime', stamp => 'timestamp', name => 'varchar(10) COLLATE NOCASE', huge => 'numeric' },
		extra => { at => [ "'2020-02-29T12:00'", "'2020-02-29 13:00:00.000+01:00'" ], note => ["x'61'"] }
	},
	mariadb => {
		types => {
			at    => 'datetime(6)',
			stamp => 'timestamp NULL',
			name  => 'varchar(10) CHARACTER SET latin1',
			huge  => 'bigint unsigned'
		},
		extra => { map { $_ => ["'0000-00-00'"] } qw(day at stamp) },
		setup => "SET NAMES utf8mb4; SET sql_mode = '', time_zone = '+00:00';"
	});

my @words = map { "'$_'" } '', 'a', 'A', 'a ', 'b', 'e', "\xc3\xa9", "it''s", '%', '?';
my @times = map { "'$_'" } '1970-01-02 00:00:00', '2020-02-29 12:00:00', '2020-02-29 12:00:01', '2037-01-01 00:00:00';
my @odd_times = map { "'$_'" } 'infinity', '-infinity', '0001-01-01', '0044-03-15 BC', '1960-01-01', '2100-01-01',
  '12000-01-01';

# Each column's type, the values that it holds, and others to compare it with.
my %columns = (
	small => [ 'smallint', [ -32_768, -1, 0, 1, 2, 32_767 ], [ 100_000, 1.5, '5000000000' ] ],
	big   => [ 'bigint', [qw(-9223372036854775807 0 1 9007199254740992 9007199254740993 9223372036854775807)], [2] ],
	huge  => [ undef, [qw(0 1 18446744073709551614 18446744073709551615)], [qw(-1 0.5 1e30)] ],
	price => [ 'decimal(12,2)', [qw(-1.50 0 0.10 1 1.01 9999999999.99)], [ qw(1.005 0.099 1e-40 1e70), "'NaN'" ] ],
	ratio => [ 'double precision', [qw(-1.5 0 0.1 1e300)], ["'NaN'"] ],
	note  => [ 'text',             \@words,                ["'\xf0\x9f\x98\x80'", "'a\\'"] ],
	name  => [ undef,              \@words,                ["'\xf0\x9f\x98\x80'"] ],
	day   => [ 'date',             [ "'1000-01-01'", "'2020-02-29'", "'9999-12-31'" ], \@odd_times ],
	at    => [ undef,              [ @times, "'2020-02-29 12:00:00.000001'" ],         \@odd_times ],
	stamp => [ undef,              \@times, [ @odd_times, "'2020-02-29 12:00:00.5'" ] ]);
my @names = sort keys %columns;

sub pick { my @choices = @_; return $choices[ rand @choices ]; }

sub value_for
{
	my ($name) = @_;
	my $value = rand() < 0.03 ? 'NULL' : pick(@{ $columns{$name}[ rand() < 0.7 ? 1 : 2 ] });
	return $value;
}

# A sub-select reaches the scan as a parameter.
sub parameter_for
{
	my ($name) = @_;
	my %casts = (day => 'date', at => 'timestamp', stamp => 'timestamptz', note => 'text', name => 'text');
	my $value = value_for($name);
	return "(SELECT ($value)::" . ($casts{$name} // ($value =~ /^-?\d{1,10}$/ ? 'bigint' : 'numeric')) . ')';
}

sub condition
{
	my ($depth) = @_;
	my $name    = pick(@names);
	my $compare = pick(qw(= = <> < <= > >=));
	my $deeper  = sub { '(' . condition($depth + 1) . ')' };
	return pick(
		sub { "t.$name $compare " . value_for($name) },
		sub { value_for($name) . " $compare t.$name" },
		sub { "t.$name $compare " . parameter_for($name) },
		sub { "t.$name " . pick('IN', 'NOT IN') . ' (' . join(', ', map { value_for($name) } 1 .. 3) . ')' },
		sub { "t.$name IS " . pick('NULL', 'NOT NULL') },
		sub { pick("t.small $compare t.big", "t.day $compare t.at", "t.id $compare 40", "t.note LIKE 'a%'") },
		$depth > 1 ? () : (
			sub { $deeper->() . ' OR ' . $deeper->() },
			sub { $deeper->() . ' AND ' . $deeper->() },
			sub { 'NOT ' . $deeper->() }))->();
}

sub sort_key
{
	my $name = pick(@names, 'id');
	return "t.$name" . pick('', ' DESC') . pick('', ' NULLS FIRST', ' NULLS LAST');
}

# Every query orders its rows fully.  "@" stands for the table.
sub random_query
{
	my $where = rand() < 0.15 ? 'true' : condition(0);
	my $name  = pick(@names);
	my $sum   = pick(qw(small big huge price));
	my $limit = pick('', ' LIMIT 5', ' LIMIT 3 OFFSET 2', ' LIMIT 30');
	my $down  = pick('', ' DESC');
	return pick(
		"SELECT * FROM @ t WHERE $where ORDER BY t.id$down$limit",
		"SELECT t.id, t.$name FROM @ t WHERE $where ORDER BY " . sort_key() . ', ' . sort_key() . ", t.id$limit",
		"SELECT t.id FROM @ t WHERE $where ORDER BY t.part$down, t.id$down$limit",
		"SELECT count(*), count(t.$name), min(t.$name), max(t.$name), sum(t.$sum) FROM @ t WHERE $where",
		"SELECT count(*) FROM (SELECT FROM @ t WHERE $where$limit) s",
		"SELECT t.$name, count(*), avg(t.$sum) FROM @ t WHERE $where GROUP BY 1 HAVING count(t.day) > 1 ORDER BY 1",
		"SELECT o.id, (SELECT count(*) FROM @ t WHERE t.$name = o.$name AND ($where)) FROM copy o WHERE id < 6 ORDER BY 1",
		"SELECT o.id, t.id FROM copy o LEFT JOIN @ t ON t.$name = o.$name AND ($where) WHERE o.id = 7 ORDER BY 1, 2");
}

my $target = start_target(conf => "timezone = 'Asia/Kolkata'");
for my $kind (sort keys %kinds)
{
	srand $seed;
	my $source = start_source($kind);
	my ($types, $extra, $setup) = @{ $kinds{$kind} }{qw(types extra setup)};
	my $declared = join ', ', map { "$_ " . ($types->{$_} // $columns{$_}[0]) } @names;
	my $random_row = sub {
		join ', ', map { pick('NULL', @{ $columns{$_}[1] }, @{ $extra->{$_} // [] }) } @names;
	};
	my $rows = join ', ', map { "($_, $_ % 7, " . $random_row->() . ')' } 1 .. 120;
	$source->sql(($setup // '')
		. "CREATE TABLE keyed (id int PRIMARY KEY, part int NOT NULL, $declared); INSERT INTO keyed VALUES $rows;
		   CREATE TABLE keyless (id int NOT NULL, part int NOT NULL, $declared); INSERT INTO keyless SELECT * FROM keyed;"
		  . join('', map { "CREATE INDEX by_$_ ON keyed ($_);" } qw(part small huge price name day at stamp)));
	$source->attach($target, $kind);

	my $session = $target->session;
	$session->sql(
		"CREATE FOREIGN TABLE whole () SERVER $kind OPTIONS (table_name 'keyed');
		 CREATE FOREIGN TABLE paged () SERVER $kind OPTIONS (table_name 'keyed', fetch_size '11');
		 CREATE FOREIGN TABLE keyless () SERVER $kind OPTIONS (table_name 'keyless', fetch_size '50');
		 CREATE TABLE copy AS SELECT * FROM whole; ANALYZE copy, paged");
	is($session->sql('SELECT count(*) FROM copy'), 120, "$kind: the copy is whole");

	my @different;
	for (1 .. $queries)
	{
		my $query  = random_query();
		my $remote = $query =~ s/@/pick(qw(whole whole paged keyless))/er;
		push @different, $remote if $session->sql($remote) ne $session->sql($query =~ s/@/copy/r);
	}
	is(join("\n", @different), '', "$kind: $queries queries from seed $seed give equal results");
	$session->sql('DROP FOREIGN TABLE whole, paged, keyless; DROP TABLE copy');
	$session->disconnect;
	$source->stop;
}
done_testing();
