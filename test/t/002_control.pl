# Starting, stopping, waiting for and cancelling pumps.
use strict;
use warnings;

use PgStream::Test;
use Test::More;

my $target = start_target(conf => 'max_prepared_transactions = 1');

sub pump { my ($columns) = @_; return "SELECT $columns FROM pgstream.pumps WHERE name = 'p'"; }

sub add_rows
{
	my ($count) = @_;
	return $target->sql("INSERT INTO src (n) SELECT generate_series(1, $count)");
}

sub define
{
	my ($options) = @_;
	return $target->sql(
		"SELECT pgstream.create_pump('p', 'src', 'dst', replace => true, options => '{\"polling_interval\": 20}'::jsonb || '$options')");
}

sub stop { return $target->sql("SELECT FROM pgstream.stop_pump('p'); SELECT pgstream.wait_pump('p')"); }
sub copied { return $target->sql('SELECT count(*) FROM dst'); }

# Every row that is there now has been read once a poll that began later has given way to another.
sub wait_for_polls
{
	$target->wait_for(pump("last_poll_at > '${\ $target->sql('SELECT now()') }'")) for 1 .. 2;
	return;
}

$target->sql('CREATE TABLE src (id serial PRIMARY KEY, n int); CREATE TABLE dst (LIKE src)');
add_rows(10);
define('{}');
is($target->sql("SELECT pgstream.wait_pump('p')"), 'submitted', 'a pump that was never started is not waited for');

$target->sql("BEGIN; SELECT pgstream.start_pump('p'); ROLLBACK");
is($target->sql(pump('state')), 'submitted', 'a start that rolls back does nothing');
like($target->messages("BEGIN; SELECT pgstream.start_pump('p'); SELECT pgstream.wait_pump('p')"),
	qr/cannot wait for pump "p" in the transaction that started/, 'waiting in the starting transaction is refused');
like($target->messages("BEGIN; SELECT pgstream.start_pump('p'); PREPARE TRANSACTION 'x'"),
	qr/cannot PREPARE/, 'so is preparing it');

my $session = $target->session;
$session->sql("BEGIN; SELECT pgstream.start_pump('p')");
is($target->sql(pump('state, rows_read, pid')), 'submitted|0|', 'nothing runs before the commit');
$session->sql('COMMIT');
ok($target->wait_for(pump('state, rows_read, lag_rows, lag_seconds'), 'running|10|0|0'), 'it runs after, and catches up');
is($target->sql("SELECT backend_type FROM pg_stat_activity WHERE pid = (${\ pump('pid') })"),
	'pgstream worker', 'pid is that of its worker');
is($target->sql("SELECT pgstream.wait_pump('p', '0'), pgstream.wait_pump('p', '50ms')"),
	'running|running', 'a wait that times out returns the state');
like($target->messages("CALL pgstream.run_pump('p')"), qr/already running/, 'run_pump refuses a started pump');
like($target->messages("SET statement_timeout = 50; SELECT pgstream.wait_pump('p')"),
	qr/statement timeout/, 'wait_pump obeys statement_timeout');

my $waiter = $session->sql('SELECT pg_backend_pid()');
$session->begin("SELECT pgstream.wait_pump('p')");
$target->wait_for("SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = $waiter");
$target->sql("SELECT pg_cancel_backend($waiter)");
like(eval { $session->finish } // $@, qr/due to user request/, 'and cancel');

is(stop(), 'stopped', 'a pump stops');
is($target->sql(pump('pid, lag_rows')), '|', 'and then has no pid, and no known lag');

# Commit limits.
define('{"transaction_row_limit": 5, "transaction_rowtime_limit": 0}');
add_rows(7);
$target->sql("SELECT pgstream.start_pump('p')");
wait_for_polls();
$target->wait_for('SELECT count(*) >= 15 FROM dst');
wait_for_polls();
is(copied(), 15, 'with only a row limit, a part of a batch waits');
stop();
is(copied(), 17, 'and stop_pump commits it');

$target->sql("SELECT pgstream.start_pump('p')");
add_rows(1);
wait_for_polls();
define('{"transaction_rowtime_limit": 400}');
ok($target->wait_for('SELECT count(*) = 18 FROM dst'), 'as does replacing the pump');
wait_for_polls();
add_rows(1);
$target->wait_for('SELECT count(*) = 19 FROM dst');
is($target->sql("SELECT ended_at - started_at > '350ms' FROM pgstream.progress ORDER BY ended_at DESC LIMIT 1"),
	't', 'the new time limit holds a batch open, and then commits it');
stop();

# Runs that end.
define('{}');
for my $round (1 .. 5)
{
	add_rows(1);
	is( $target->sql(
			"SELECT FROM pgstream.start_pump('p', quit_at_eof => true); SELECT pgstream.wait_pump('p');
			 CALL pgstream.run_pump('p'); SELECT count(*) FROM dst"),
		"success\n" . (19 + $round),
		"quit_at_eof ends in success, and the pump can be run again at once ($round)");
}
is( $target->sql(
		"TRUNCATE dst; SELECT FROM pgstream.start_pump('p', true, 'first'); SELECT pgstream.wait_pump('p');
		 SELECT count(*) FROM dst"),
	"success\n24",
	'start "first" reads the source again');

$target->sql("ALTER TABLE dst ADD CONSTRAINT positive CHECK (n > 0); SELECT pgstream.start_pump('p')");
$target->sql('INSERT INTO src (n) VALUES (0)');
is($target->sql("SELECT pgstream.wait_pump('p')"), 'error', 'a bad row ends the run');
like($target->sql(pump('last_error')), qr/"positive" \(SQLSTATE 23514\)/, 'and last_error says why');
$target->sql("ALTER TABLE dst DROP CONSTRAINT positive; SELECT pgstream.start_pump('p')");
ok($target->wait_for('SELECT count(*) = 25 FROM dst'), 'it goes on once mended');

$target->sql('ALTER TABLE src ADD note text; ALTER TABLE dst ADD note text; ALTER TABLE dst RENAME TO renamed');
$target->sql("INSERT INTO src (note) VALUES ('new')");
ok($target->wait_for("SELECT count(*) = 1 FROM renamed WHERE note = 'new'"), 'a running pump follows ALTER TABLE');
$target->sql('DROP TABLE renamed');
is($target->sql("SELECT pgstream.wait_pump('p')"), 'error', 'and stops when its target is dropped');

# A pump that must wait for older transactions does not wait for the one that is waiting for it.
$target->sql(
	"CREATE TABLE timed (id int PRIMARY KEY, at timestamptz DEFAULT now()); CREATE TABLE dst (LIKE timed);
	 INSERT INTO timed VALUES (1);
	 SELECT pgstream.create_pump('timed', 'timed', 'dst', options => '{\"query_col\": \"at\", \"ordered\": true, \"settle_time\": \"100ms\"}');
	 SELECT pgstream.start_pump('timed', quit_at_eof => true)");
is($target->sql("SELECT pgstream.wait_pump('timed'); SELECT count(*) FROM dst"), "success\n1", 'wait_pump holds up no fence');
is($target->sql("INSERT INTO timed VALUES (2); CALL pgstream.run_pump('timed'); SELECT count(*) FROM dst"),
	2, 'nor does run_pump');

# Interrupting run_pump in its second batch.
$target->sql(
	"CREATE TABLE slow (id int);
	 SELECT pgstream.create_pump('slow', 'src', options => '{\"transaction_row_limit\": 10}',
		sql => 'INSERT INTO slow SELECT id FROM batch; SELECT pg_advisory_xact_lock(1) FROM batch WHERE id = 15')");
$session = $target->session;
$session->sql('SELECT pg_advisory_lock(1)');

my $caller = $target->session;
$caller->sql("\\set ON_ERROR_STOP 0\nSELECT");
$caller->begin("CALL pgstream.run_pump('slow')");
$target->wait_for("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'advisory'");
$caller->finish;
is($target->sql("SELECT state, pid, (SELECT count(*) FROM slow) FROM pgstream.pumps WHERE name = 'slow'"),
	'stopped||10', 'cancel stops run_pump, and keeps the batches that it committed');
like($caller->messages("SET statement_timeout = 200; CALL pgstream.run_pump('slow'); RESET statement_timeout"),
	qr/statement timeout/, 'run_pump obeys statement_timeout');
$session->disconnect;
is($caller->sql("CALL pgstream.run_pump('slow'); SELECT count(*), count(DISTINCT id) FROM slow"),
	'26|26', 'the same session can then finish the run');

done_testing();
