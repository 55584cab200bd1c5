# Each type of key, and each way of telling apart the rows that share one.
use strict;
use warnings;

use PgStream::Tail qw(scenario);
use PgStream::Test;
use Test::More;

my $target   = start_target();
my $postgres = start_source('postgres');
my $mariadb  = start_source('mariadb');
my @all      = ($postgres, $mariadb, $target);

$_->attach($target, $_->kind) for $postgres, $mariadb;

my %PAGES = (fetch_size => 7, transaction_row_limit => 11, transaction_rowtime_limit => '20ms');
my $PAST  = "TIMESTAMP '2020-01-01 00:00:00'";

# Two runs of 40 rows, with the position read back between them.
sub fill_twice
{
	my ($tail, $key, %settings) = @_;

	$tail->sql("INSERT INTO {t} (k, n) SELECT $key, seq FROM {1..40}");
	$tail->pump(query_col => 'k', %PAGES, %{ $settings{options} // {} })->await_rows(40);
	$tail->stop->sql("INSERT INTO {t} (k, n) SELECT $key, seq FROM {41..80}");
	$tail->start->is_exact(%settings);
	return;
}

for my $case (
	[ 'smallint',         'CAST(seq AS decimal) - 20',                          '60' ],
	[ 'int',              'seq * seq',                                          '6400' ],
	[ 'bigint',           '9223372036854775727 + seq',                          '9223372036854775807' ],
	[ 'decimal(30)',      '999999999999999999999999999000 + seq * 7',           '999999999999999999999999999560' ],
	[ 'decimal(30,10)',   '12345678901234567890 + seq * 0.0000000001',          '12345678901234567890.000000008' ],
	[ 'decimal(6,2)',     'seq * 0.25 - 5',                                     '15' ],
	[ '{timestamp}(6)',   "$PAST + INTERVAL '0.856665' SECOND + {seq seconds}", '2020-01-01 00:01:20.856665' ],
	[ '{timestamptz}(0)', "$PAST + {seq seconds}",                              qr/\A20\d\d-.*:20\+00\z/ ],
	[ 'date',             "DATE '2020-01-01' + {seq days}",                     '2020-03-21' ],
	[ 'bigint unsigned',  '18446744073709551535 + seq',                         '18446744073709551615', $mariadb ],
	[ 'numeric',          'seq / 8.0',                                          '10', $postgres, $target ])
{
	my ($type, $key, $last, @only) = @$case;

	scenario 'a key of type ' . $type =~ tr/{}//dr, $target, @only ? \@only : \@all, sub {
		my ($tail) = @_;
		$tail->sql("CREATE TABLE {t} (k $type NOT NULL PRIMARY KEY, n int)");
		fill_twice($tail, $key =~ s/\{seq (\w+)s\}/$tail->mariadb ? "INTERVAL seq $1" : "seq * interval '1 $1'"/er);
		like($tail->status('position'), ref $last ? $last : qr/\A\Q$last\E\z/, $tail->says('the mark is the last key'));
	};
}

scenario 'BIGINT UNSIGNED AUTO_INCREMENT across the sign bit', $target, [$mariadb], sub {
	my ($tail) = @_;
	$tail->sql(
		'CREATE TABLE {t} (k bigint unsigned AUTO_INCREMENT PRIMARY KEY, n int) AUTO_INCREMENT 9223372036854775800');
	fill_twice($tail, 'NULL');
};

scenario 'a key that the foreign table leaves out, under an odd name', $target, [ $postgres, $mariadb ], sub {
	my ($tail) = @_;
	my $name = $tail->mariadb ? q[`Row's ? %s`] : q["Row's ? %s"];
	$tail->sql("CREATE TABLE {t} ($name {serial}, n int, extra int); INSERT INTO {t} (n) SELECT seq FROM {1..30}");
	$tail->declare->on_target("ALTER FOREIGN TABLE {t}_remote DROP \"${\ substr $name, 1, -1 }\"");
	$tail->pump(%PAGES)->is_exact;
};

scenario 'a key of a domain', $target, [ $postgres, $target ], sub {
	my ($tail) = @_;
	$tail->sql('CREATE DOMAIN {t}_day AS date; CREATE TABLE {t} (k {t}_day, n int PRIMARY KEY)');
	fill_twice($tail, "DATE '2020-01-01' + seq");
};

scenario 'a view with no key', $target, \@all, sub {
	my ($tail) = @_;
	$tail->sql('CREATE TABLE {t} (k int PRIMARY KEY, n int); CREATE VIEW {t}_view AS SELECT * FROM {t}');
	fill_twice($tail->declare(table => '{t}_view'), 'seq', unsettled => 1);
};

scenario 'a table partitioned by another column', $target, \@all, sub {
	my ($tail) = @_;
	$tail->sql(
		'CREATE TABLE {t} (k int, n int, PRIMARY KEY (k, n)) PARTITION BY HASH (n)'
		  . (
			$tail->mariadb ? ' PARTITIONS 2' : join '',
			map { "; CREATE TABLE {t}_$_ PARTITION OF {t} FOR VALUES WITH (MODULUS 2, REMAINDER $_)" } 0, 1));
	fill_twice($tail, 'floor(seq / 3)', unsettled => 1);
};

# With room for one row only, the rest are read by the mark, which stops among them at every page.
for my $case (
	[ 'text', 'a varchar(40)', 'a', q[concat(substr('aB''_ zÉ?{é', seq % 10 + 1, 1), chr(92), md5(concat(seq)))] ],
	[
		'uuid', 'a uuid', 'a',
		q[CAST(concat(left(md5(concat(seq)), 12), '4aaa8', right(md5(concat(seq)), 15)) AS uuid)]
	],
	[
		'Latin-1', 'a varchar(40) CHARACTER SET latin1',
		'a',       q[concat(substr('aB''_ zÉ?ñé', seq % 10 + 1, 1), '/', seq)],
		$mariadb
	],
	[ 'binary', 'a {bytes}', 'a', undef ],
	[
		'composite', 'a int, b char(5), c decimal(30)',
		'a, b, c',   q[seq % 3, concat('x', seq % 4), 100000000000000000000000 + seq]
	])
{
	my ($what, $columns, $names, $values, @only) = @$case;

	scenario "ties broken by a $what key", $target, @only ? \@only : \@all, sub {
		my ($tail) = @_;
		my $unhex  = $tail->mariadb ? "unhex(concat('00', md5(seq)))" : "decode('00' || md5(seq::text), 'hex')";
		my $key    = $values // $unhex;
		$tail->sql(
			"CREATE TABLE {t} ($columns, n int, at {timestamp}(6) NOT NULL, PRIMARY KEY ($names));
			 INSERT INTO {t} SELECT $key, seq, $PAST FROM {1..100}");
		$tail->pump(query_col => 'at', remember_limit => 1, %PAGES)->is_exact;

		$tail->stop->on_target(
			"SELECT pgstream.start_pump('{t}', start => end_position) FROM pgstream.progress
			 WHERE pump = '{t}' AND end_position LIKE '% at (%' ORDER BY ended_at DESC LIMIT 1");
		$tail->await_rows(101);
		$tail->await_settled;
		cmp_ok($tail->status('rows_written'), '<=', 112, $tail->says('a mark among them can be read back'));
	};
}

scenario 'five equal timestamps, two rows a batch', $target, \@all, sub {
	my ($tail) = @_;
	$tail->sql(
		"CREATE TABLE {t} (n int PRIMARY KEY, at {timestamp}(6)); INSERT INTO {t} SELECT seq, $PAST FROM {1..5}");
	$tail->pump(query_col => 'at', transaction_row_limit => 2, transaction_rowtime_limit => '20ms')->is_exact;
	is($tail->on_target("SELECT max(rows_read) FROM pgstream.progress WHERE pump = '{t}'"), 2, $tail->says('in twos'));
};

scenario '100,000 rows on one timestamp, and room for 1,000', $target, \@all, sub {
	my ($tail) = @_;
	$tail->sql(
		"CREATE TABLE {t} (n int PRIMARY KEY, at {timestamp}(6)); INSERT INTO {t} SELECT seq, $PAST FROM {1..100000}");
	$tail->pump(query_col => 'at', remember_limit => 1000)->is_exact;
};

scenario 'identical rows with no key', $target, \@all, sub {
	my ($tail) = @_;
	$tail->sql('CREATE TABLE {t} (k int, n int); INSERT INTO {t} SELECT floor(seq / 30), seq % 2 FROM {1..95}');
	like($tail->create(query_col => 'k', remember_limit => 20, %PAGES),
		qr/key_columns/, $tail->says('create_pump warns'));
	$tail->start->is_exact(unsettled => 1);
	$tail->stop->sql('INSERT INTO {t} VALUES (3, 1), (3, 1), (3, 0)');
	$tail->start->is_exact(unsettled => 1);
};

scenario 'key_columns that identify nothing', $target, \@all, sub {
	my ($tail) = @_;
	$tail->sql('CREATE TABLE {t} (k int, n int); INSERT INTO {t} VALUES (1, 1), (1, 2)');
	$tail->pump(query_col => 'k', key_columns => 'k')->shows('last_error', qr/cannot tell apart/, 'the pump stops');
};

scenario 'keys three apart, with one writer left open', $target, [ $postgres, $mariadb ], sub {
	my ($tail) = @_;
	my $step = $tail->mariadb ? 'SET auto_increment_increment = 3' : 'ALTER TABLE {t} ALTER id SET INCREMENT BY 3';
	$tail->sql("CREATE TABLE {t} (id {serial}, n int); $step");
	my $writer = $tail->open_transaction('INSERT INTO {t} (n) VALUES (0)');
	$tail->sql('INSERT INTO {t} (n) SELECT seq FROM {1..100000}');
	$tail->sql(
		$tail->mariadb
		? "SET auto_increment_increment = 1; SET GLOBAL log_output = 'TABLE', general_log = 1"
		: "ALTER ROLE reader SET log_statement = 'all'");
	$tail->source->attach($target, $tail->name, init_sql => 'SELECT 1');
	$tail->declare(server => '{t}')->pump->await_rows(100000);
	$tail->await_polls('150ms');
	cmp_ok($tail->status('length(position)'), '<', 100, $tail->says('the position stays small'));
	$writer->sql('COMMIT');
	$tail->is_exact;

	my ($longest) =
	  sort { $b <=> $a }
	  $tail->mariadb
	  ? $tail->sql("SET GLOBAL general_log = 0; SELECT max(length(argument)) FROM mysql.general_log")
	  : map { length } $postgres->log_text =~ /^.*(?:statement|execute).*$/mg;
	ok($longest > 100 && $longest < 4000, $tail->says('and so does the SQL')) or diag $longest;
};

done_testing();
