# Scans run in one remote transaction, on one connection, which follows the local transaction.
use strict;
use warnings;
use PgStream::Test;
use Test::More;

my %series = (postgres => 'generate_series(1, 60000) seq', mariadb => 'seq_1_to_60000');
my %connections = (
	postgres => "SELECT count(*) FROM pg_stat_activity WHERE usename = 'reader'",
	mariadb => "SELECT count(*) FROM information_schema.processlist WHERE user = 'reader'");

my $target = start_target();
for my $kind (source_kinds())
{
	my $source = start_source($kind);
	$source->sql(
		"CREATE TABLE many (id int PRIMARY KEY, note varchar(40));
		 INSERT INTO many SELECT seq, md5(concat(seq)) FROM $series{$kind}");
	$source->attach($target, $kind);
	$target->sql("CREATE FOREIGN TABLE $kind () SERVER $kind OPTIONS (table_name 'many')");
	$source->wait_for($connections{$kind}, '0');

	my $session = $target->session;
	$session->sql("BEGIN; DECLARE slow CURSOR FOR SELECT * FROM $kind");
	is(scalar @{ $session->rows('FETCH 10 FROM slow') }, 10, "$kind: a cursor is in mid-scan");

	$source->sql("INSERT INTO many VALUES (0, 'late')");
	$session->sql('SAVEPOINT inner_work');
	is($session->sql("SELECT count(note) FROM $kind"), 60_000, "$kind: a second scan has the same snapshot");
	$session->sql('ROLLBACK TO inner_work');
	is(scalar @{ $session->rows('FETCH ALL FROM slow') }, 59_990, "$kind: the cursor has all its other rows");
	is($source->sql($connections{$kind}), 1, "$kind: both used one connection");

	$session->sql('COMMIT');
	is($session->sql("SELECT count(note) FROM $kind"), 60_001, "$kind: the next transaction sees the new row");

	$session->sql(
		"BEGIN; DO \$\$BEGIN PERFORM 1 / (id - 100 + 0 * length(note)) FROM $kind;
		 EXCEPTION WHEN division_by_zero THEN NULL; END\$\$");
	is($session->sql("SELECT count(note) FROM $kind"), 60_001, "$kind: a scan works after one that failed halfway");
	$session->sql('COMMIT');

	$session->sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM $kind");
	$source->restart;
	like($session->messages("SELECT count(*) FROM $kind"), qr/ERROR/, "$kind: a lost snapshot is an error");
	$source->stop;
}
done_testing();
