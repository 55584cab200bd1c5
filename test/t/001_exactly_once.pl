# No row is lost or repeated through late commits, rollbacks, kill -9 of the target and a restart of the source.
use strict;
use warnings;

use PgStream::Test;
use Test::More;

my $OPTIONS = q{"settle_time": "500ms", "polling_interval": 50, "retry_pause_min": 50, "retry_pause_max": 200};

my $target = start_target();

sub wait_for_more
{
	my ($table) = @_;
	my $count = $target->sql("SELECT count(*) FROM $table");
	return $target->wait_for("SELECT count(*) > $count + 100 FROM $table");
}

sub crash_target
{
	my ($table) = @_;
	wait_for_more($table);
	$target->kill9;
	return $target->start;
}

# Stopping first lets a repeat show, should there be one.
sub is_copied
{
	my ($pump, $source, $table, $columns) = @_;

	$target->sql("SELECT pgstream.stop_pump('$pump'); SELECT pgstream.wait_pump('$pump'); CALL pgstream.run_pump('$pump')");
	is($target->fingerprint($pump, $columns), $source->fingerprint($table, $columns), "$pump equals its source");
	return;
}

for my $kind (source_kinds())
{
	my $source = start_source($kind);
	my ($copy, $merged) = ("${kind}_copy", "${kind}_merged");
	my ($time, $clock) = $kind eq 'postgres' ? ('timestamptz', 'now()') : ('datetime(6)', 'now(6)');

	$source->create_events;
	$source->sql(
		"CREATE TABLE accounts (id int PRIMARY KEY, balance int, updated_at $time NOT NULL);
		 CREATE INDEX by_time ON accounts (updated_at);
		 INSERT INTO accounts VALUES " . join ', ', map { "($_, 0, $clock)" } 0 .. 20);
	$source->attach($target, $kind);
	$target->sql(
		"CREATE FOREIGN TABLE ${kind}_events () SERVER $kind OPTIONS (table_name 'events', query_col 'id');
		 CREATE FOREIGN TABLE ${kind}_accounts () SERVER $kind OPTIONS (table_name 'accounts', query_col 'updated_at');
		 CREATE TABLE $copy (LIKE ${kind}_events);
		 CREATE TABLE $merged (LIKE ${kind}_accounts, PRIMARY KEY (id));
		 SELECT pgstream.create_pump('$copy', '${kind}_events', '$copy', options => '{$OPTIONS}');
		 SELECT pgstream.create_pump('$merged', '${kind}_accounts', '$merged', options => '{$OPTIONS, \"mode\": \"merge\"}');
		 SELECT pgstream.start_pump('$copy'), pgstream.start_pump('$merged')");

	my $writers = $source->writers(count => 8, seconds => 300);
	my $update  = sub {
		my ($id) = @_;
		$source->sql("UPDATE accounts SET balance = balance + 1, updated_at = $clock WHERE id IN (1, $id)");
	};
	wait_for_more($copy);

	my $slow = $source->session;
	$slow->sql(
		"BEGIN; INSERT INTO events (writer, note) VALUES (0, 'slow');
		 UPDATE accounts SET balance = -1, updated_at = $clock WHERE id = 0");
	my $opened = $target->sql('SELECT now()');
	for my $round (2 .. 4)
	{
		$update->($round);
		crash_target($copy);
	}
	$target->wait_for(
		"SELECT blocked_by IS NOT NULL AND now() > timestamptz '$opened' + '2s' FROM pgstream.pumps WHERE name = '$copy'");
	$slow->sql('COMMIT');
	$slow->disconnect;
	ok($target->wait_for("SELECT count(*) = 1 FROM $copy WHERE note = 'slow'"), "$kind: a row open past settle_time arrives");
	ok($target->wait_for("SELECT balance = -1 FROM $merged WHERE id = 0"), "$kind: so does an update");

	$source->restart;
	for my $round (5 .. 6)
	{
		$update->($round);
		crash_target($copy);
	}
	$writers->stop;

	$target->wait_for("SELECT count(*) >= ${\ $source->sql('SELECT count(*) FROM events') } FROM $copy");
	is_copied($copy,   $source, 'events',   'id, writer, note');
	is_copied($merged, $source, 'accounts', 'id, balance');
	is( $target->sql("SELECT rows_read, rows_written FROM pgstream.pumps WHERE name = '$copy'"),
		$source->sql('SELECT count(*), count(*) FROM events'),
		"$kind: the counters commit with the rows");
	$source->discard;
}
done_testing();
