# Workers come and go with their pumps, are shared, and are replaced when they die.
use strict;
use warnings;

use PgStream::Test;
use Test::More;

my $target  = start_target();
my $WORKERS = "FROM pg_stat_activity WHERE backend_type = 'pgstream worker'";

sub start_copy
{
	my ($name, @session) = @_;
	return $target->sql(
		"CREATE TABLE ${name}_src (id serial PRIMARY KEY);
		 CREATE TABLE $name (id int, who text DEFAULT session_user);
		 SELECT pgstream.create_pump('$name', '${name}_src', '$name', options => '{\"polling_interval\": 20}');
		 SELECT pgstream.start_pump('$name')", @session);
}

# Returns the role that copied a new row.
sub flows
{
	my ($name, @session) = @_;
	my $id = $target->sql("INSERT INTO ${name}_src DEFAULT VALUES RETURNING id", @session);

	$target->wait_for("SELECT count(*) = $id FROM $name", undef, @session);
	return $target->sql("SELECT who FROM $name WHERE id = $id", @session);
}

sub terminate
{
	my ($type) = @_;
	return $target->sql("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE backend_type = 'pgstream $type'");
}

$target->sql('CREATE ROLE alice LOGIN; GRANT CREATE ON SCHEMA public TO alice; CREATE DATABASE other');
$target->sql('CREATE EXTENSION pgstream', database => 'other');
start_copy('mine');
start_copy('hers',  user     => 'alice');
start_copy('there', database => 'other');

sub all_flow
{
	my ($when) = @_;
	return is(join(' ', flows('mine'), flows('hers'), flows('there', database => 'other')),
		'postgres alice postgres', "each pump runs as its owner $when");
}

all_flow('at first');
is($target->sql("SELECT count(*) $WORKERS"), 3, 'there is a worker for each database and owner');
is($target->sql('SELECT count(*) FROM pgstream.pump_activity()', user => 'alice'), 1, 'a role sees only its own activity');

terminate('worker');
all_flow('after its worker is killed');
$target->sql("SELECT pg_cancel_backend(pid) $WORKERS");
all_flow('after its worker is cancelled');
terminate('launcher');
all_flow('while there is no launcher');
terminate('worker');
all_flow('after both are killed');
is($target->sql("SELECT count(*) $WORKERS"), 3, 'and no worker is doubled');

start_copy('idle');
$target->sql("SELECT pgstream.stop_pump('idle')");
$target->restart;
all_flow('after a restart');
is($target->sql("SELECT state FROM pgstream.pumps WHERE name = 'idle'"), 'stopped', 'a stopped pump stays so');

$target->sql("SELECT pgstream.stop_pump('there')", database => 'other');
is($target->messages('DROP DATABASE other'), '', 'an idle worker exits, so its database can be dropped');
$target->sql('CREATE DATABASE other');
$target->sql('CREATE EXTENSION pgstream', database => 'other');
start_copy('there', database => 'other');
flows('there', database => 'other');
is($target->messages('DROP DATABASE other WITH (FORCE)'), '', 'a busy one takes FORCE');

# The owner's own settings.
$target->sql("SELECT pgstream.stop_pump('hers'); ALTER ROLE alice NOLOGIN");
$target->wait_for("SELECT count(*) = 0 $WORKERS AND usename = 'alice'");
like($target->messages("SELECT pgstream.start_pump('hers')"), qr/"alice" may not connect.*LOGIN/s, 'an owner needs LOGIN');
is($target->sql("INSERT INTO hers_src DEFAULT VALUES; CALL pgstream.run_pump('hers'); SELECT count(*) FROM hers"),
	$target->sql('SELECT count(*) FROM hers_src'), 'but not for run_pump');
$target->sql(
	"ALTER ROLE alice LOGIN; ALTER ROLE alice SET default_transaction_read_only = on;
	 INSERT INTO hers_src DEFAULT VALUES; SELECT pgstream.start_pump('hers')");
is($target->sql("SELECT pgstream.wait_pump('hers')"), 'error', 'a read-only owner is reported');

# The new pump gets the same internal numbers as the old, which the worker is still running.
my $again = "DROP EXTENSION pgstream; CREATE EXTENSION pgstream; TRUNCATE mine, idle;
	SELECT pgstream.create_pump('p', '%1\$s_src', '%1\$s', options => '{\"polling_interval\": \"%2\$s\"}');
	SELECT pgstream.start_pump('p')";
is($target->messages(sprintf "BEGIN; $again; COMMIT", 'mine', '1h') =~ s/^NOTICE.*\n//gmr,
	'', 'the extension can be dropped under a running pump');
$target->wait_for('SELECT count(*) > 0 FROM mine');
$target->sql(sprintf "BEGIN; $again; COMMIT", 'idle', '20ms');
is(flows('idle'), 'postgres', 'and a pump of the next one is not mistaken for it');
$target->sql('DROP EXTENSION pgstream');
ok($target->wait_for("SELECT count(*) = 0 $WORKERS"), 'the worker exits when the extension is gone');

# Many pumps on one server.
my $source = start_source('postgres');
$source->create_events;
$target->sql('CREATE EXTENSION pgstream');
$source->attach($target, 'remote');
$target->sql(
	"CREATE FOREIGN TABLE events () SERVER remote OPTIONS (query_col 'id');
	 CREATE TABLE copies (LIKE events);
	 SELECT pgstream.create_pump('p' || i, 'events', 'copies') FROM generate_series(1, 100) i;
	 SELECT pgstream.start_pump(name) FROM pgstream.pumps");
$source->sql('INSERT INTO events (writer) SELECT generate_series(1, 10)');
$target->wait_for('SELECT count(*) = 1000 FROM copies');
is($target->sql('SELECT count(DISTINCT pid), min(rows_read) FROM pgstream.pumps'), '1|10', '100 pumps share a worker');
cmp_ok($source->sql("SELECT count(*) FROM pg_stat_activity WHERE usename = 'reader'"), '<=', 8, 'and a few connections');

unlike($target->log_text, qr/leak|terminated by signal|you don't own a lock|deadlock detected/, 'the log is clean');
done_testing();
