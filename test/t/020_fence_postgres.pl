# The PostgreSQL fence: each writer here commits a low key after a higher one has been seen.
use strict;
use warnings;

use PgStream::Tail qw(scenario);
use PgStream::Test;
use Test::More;

my $target = start_target(conf => 'max_prepared_transactions = 4');
my $source = start_source('postgres', conf => 'max_prepared_transactions = 4');
my @both   = ($source, $target);
my $TABLE  = 'CREATE TABLE {t} (id {serial}, n int, at timestamptz NOT NULL DEFAULT now())';
my $NEXT   = "nextval('{t}_id_seq')";

$source->attach($target, 'postgres');

# Row 2 passes row 1, whose writer must hold the mark until "commit" has run.
sub overtake
{
	my ($tail, $blocker, $commit) = @_;

	$tail->sql('INSERT INTO {t} (n) VALUES (2)');
	$tail->await_rows(1);
	$tail->shows('blocked_by', $blocker, 'blocked_by names the writer');
	$commit->();
	$tail->is_exact;
	return;
}

for my $key (qw(id at))
{
	scenario "a late commit, by $key", $target, \@both, sub {
		my ($tail) = @_;
		$tail->sql($TABLE);
		$tail->pump(query_col => $key);
		my ($writer, $name) = $tail->open_transaction('SAVEPOINT s; INSERT INTO {t} (n) VALUES (1); RELEASE s');
		overtake($tail, $name, sub { $writer->sql('COMMIT') });
		is($tail->status('blocked_by IS NULL'), 't', $tail->says('and then nothing is blocked'));
	};

	scenario "a prepared transaction, by $key", $target, \@both, sub {
		my ($tail) = @_;
		$tail->sql($TABLE);
		$tail->pump(query_col => $key);
		$tail->sql("BEGIN; INSERT INTO {t} (n) VALUES (1); PREPARE TRANSACTION '{t}'");
		my $xid = $tail->sql("SELECT transaction FROM pg_prepared_xacts WHERE gid = '{t}'");
		overtake($tail, qr/\Aprepared transaction $xid\z/, sub { $tail->sql("COMMIT PREPARED '{t}'") });
	};
}

scenario 'a writer that shows as open only after its key was passed', $target, [$source], sub {
	my ($tail) = @_;
	$tail->sql("$TABLE; SELECT $NEXT; INSERT INTO {t} (n) VALUES (2)");
	$tail->pump(settle_time => '3s');
	$tail->await_rows(1);
	$tail->await_polls;
	my ($writer, $name) = $tail->open_transaction('INSERT INTO {t} (id, n) VALUES (1, 1)');
	$tail->shows('blocked_by', $name, 'the fence is taken after settle_time');
	$writer->sql('COMMIT');
	$tail->is_exact;
};

scenario 'a prepared transaction that a crash renames', $target, [$source], sub {
	my ($tail) = @_;
	$tail->sql("$TABLE; BEGIN; INSERT INTO {t} (n) VALUES (1); PREPARE TRANSACTION '{t}'");
	$tail->pump(retry_pause_min => '20ms', retry_pause_max => '100ms');
	overtake(
		$tail,
		qr/prepared/,
		sub {
			$source->kill9;
			$source->start;
			$tail->await_polls('300ms');
			$tail->shows('blocked_by', qr/prepared/, 'it still holds the mark');
			$tail->sql("COMMIT PREPARED '{t}'");
		});
};

scenario 'a view', $target, \@both, sub {
	my ($tail) = @_;
	$tail->sql("$TABLE; CREATE VIEW {t}_view AS SELECT * FROM {t}");
	$tail->declare(table => '{t}_view')->pump(query_col => 'id', key_columns => 'id');
	my ($writer, $name) = $tail->open_transaction('INSERT INTO {t} (n) VALUES (1)');
	overtake($tail, $name, sub { $writer->sql('COMMIT') });
};

scenario 'a writer that goes straight to a partition', $target, \@both, sub {
	my ($tail) = @_;
	$tail->sql(
		"$TABLE PARTITION BY RANGE (id);
		 CREATE TABLE {t}_middle PARTITION OF {t} FOR VALUES FROM (1) TO (100) PARTITION BY RANGE (id);
		 CREATE TABLE {t}_leaf PARTITION OF {t}_middle DEFAULT; SELECT $NEXT");
	$tail->pump;
	my ($writer, $name) = $tail->open_transaction('INSERT INTO {t}_leaf (id, n) VALUES (1, 1)');
	overtake($tail, $name, sub { $writer->sql('COMMIT') });
};

scenario 'a writer that has only drawn its key', $target, \@both, sub {
	my ($tail) = @_;
	$tail->sql($TABLE);
	$tail->pump;
	my ($writer, $name) = $tail->open_transaction("SELECT $NEXT");
	overtake($tail, $name, sub { $writer->sql($tail->spell('INSERT INTO {t} (id, n) VALUES (1, 1); COMMIT')) });
};

scenario 'the same, in a table made anew under the pump', $target, [$source], sub {
	my ($tail) = @_;
	$tail->sql($TABLE);
	$tail->pump->await_polls;
	$tail->sql("BEGIN; DROP TABLE {t}; $TABLE; COMMIT");
	my ($writer, $name) = $tail->open_transaction("SELECT $NEXT");
	overtake($tail, $name, sub { $writer->sql($tail->spell('INSERT INTO {t} (id, n) VALUES (1, 1); COMMIT')) });
};

scenario 'a key written by hand far above the sequence', $target, \@both, sub {
	my ($tail) = @_;
	$tail->sql("$TABLE; INSERT INTO {t} (n) VALUES (1); INSERT INTO {t} (id, n) VALUES (999999, 2)");
	$tail->pump->shows('position', qr/\A1 \+999999\z/, 'the mark stops at the sequence');
	$tail->sql('INSERT INTO {t} (n) SELECT seq FROM {3..52}');
	$tail->shows('position', qr/\A51 \+999999\z/, 'and follows it');
	$tail->is_exact(unsettled => 1);
	like($tail->findings->{sequence}, qr/\Af.*999999.*setval/, $tail->says('check_source names it'));
};

scenario 'a long transaction on another table', $target, \@both, sub {
	my ($tail) = @_;
	$tail->sql("$TABLE; CREATE TABLE {t}_other (n int)");
	my $other = $tail->open_transaction('INSERT INTO {t}_other VALUES (1); SELECT count(*) FROM {t}');
	$tail->sql('INSERT INTO {t} (n) VALUES (1)');
	$tail->pump->is_exact;
};

scenario 'a long transaction in another database', $target, \@both, sub {
	my ($tail) = @_;
	my $other = $tail->source->session(database => 'template1');
	$other->sql('BEGIN; SELECT txid_current()');
	$tail->sql("$TABLE; INSERT INTO {t} (n) VALUES (1)");
	$tail->pump(query_col => 'at')->is_exact;
};

scenario 'a pump that writes its own source with now()', $target, [$target], sub {
	my ($tail) = @_;
	$tail->sql("$TABLE; INSERT INTO {t} (n) VALUES (1)");
	$tail->declare->on_target(
		q[SELECT pgstream.create_pump('{t}', '{t}',
			sql => 'INSERT INTO {t}_copy (n) SELECT n FROM batch; INSERT INTO {t} (n) SELECT n + 1 FROM batch WHERE n < 20',
			options => '{"query_col": "at", "settle_time": "0s", "polling_interval": "5ms"}')]);
	$tail->start->await('rows_read >= 20');
	$tail->is_exact;
};

scenario 'two transactions in one query string', $target, [$source], sub {
	my ($tail) = @_;
	$tail->sql($TABLE);
	like(
		$tail->findings(query_col => 'at')->{fence},
		qr/one query string.*pg_read_all_stats/,
		$tail->says('check_source names the limit'));
	$tail->sql('GRANT pg_read_all_stats TO reader');
	unlike($tail->findings(query_col => 'at')->{fence}, qr/pg_read_all_stats/, $tail->says('until it is lifted'));
	$tail->pump(query_col => 'at');

	# Two locks let the transactions go on one at a time.  "\;" keeps psql from splitting the string.
	my $gate   = $source->session;
	my $writer = $source->session;
	my $pid    = $writer->sql('SELECT pg_backend_pid()');
	$gate->sql('SELECT pg_advisory_lock(1), pg_advisory_lock(2)');
	$writer->begin(
		$tail->spell(
			'BEGIN\; SELECT pg_advisory_xact_lock(1)\; COMMIT\;
			 BEGIN\; SELECT pg_advisory_xact_lock(2)\; INSERT INTO {t} (n) VALUES (1)\; COMMIT'));
	$source->wait_for('SELECT count(*) FROM pg_locks WHERE objid = 1 AND NOT granted');
	overtake(
		$tail,
		qr/\Apid $pid\b/,
		sub {
			$gate->sql('SELECT pg_advisory_unlock(1)');
			$source->wait_for('SELECT count(*) FROM pg_locks WHERE objid = 2 AND NOT granted');
			$tail->await_polls('200ms');
			$gate->disconnect;
			$writer->finish;
		});
	$tail->sql('REVOKE pg_read_all_stats FROM reader');
};

scenario 'wait_pump beside a timestamp fence', $target, [$target], sub {
	my ($tail) = @_;
	$tail->sql("$TABLE; INSERT INTO {t} (n) SELECT seq FROM {1..50}");
	$tail->create(query_col => 'at', ordered => 'true');
	is( $tail->on_target(
			"SELECT pgstream.start_pump('{t}', quit_at_eof => true); SELECT pgstream.wait_pump('{t}', '20s')"),
		"\nsuccess",
		$tail->says('the pump ends'));
	$tail->is_exact;
};

for my $call ("SELECT pgstream.start_pump('slow'); SELECT pgstream.wait_pump('slow')", "CALL pgstream.run_pump('slow')")
{
	my ($function) = $call =~ /(wait_pump|run_pump)/;

	scenario "another pump's $function, begun before the rows", $target, [$target], sub {
		my ($tail) = @_;
		my $caller = $target->session;
		$tail->sql(
			qq[$TABLE; CREATE TABLE {t}_slow AS SELECT generate_series(1, 2) AS n;
			   SELECT pgstream.create_pump('slow', '{t}_slow', sql => 'SELECT FROM batch',
				 options => '{"query_col": "n", "ordered": true, "settle_time": "1h"}')]);
		$caller->begin($call);
		$target->wait_for(
			"SELECT count(*) FROM pg_stat_activity WHERE query ~ '^\\w+ pgstream.$function' AND state = 'active'");
		$tail->sql('INSERT INTO {t} (n) VALUES (1)');
		$tail->pump(query_col => 'at', ordered => 'true')->is_exact;
		$tail->sql("SELECT pgstream.stop_pump('slow')");
		$caller->finish;
		$tail->sql("SELECT pgstream.drop_pump('slow')");
	};
}

# Through a loopback connection, the caller is not the backend that lists the transactions.
$target->create_reader->attach($target, 'loopback');
for my $relation ('{t}', '{t}_loop')
{
	scenario 'run_pump beside a timestamp fence' . ($relation =~ /loop/ ? ', looped back' : ''), $target, [$target],
	  sub {
		my ($tail) = @_;
		$tail->sql(
			"$TABLE; INSERT INTO {t} (n) SELECT seq FROM {1..50};
			 CREATE FOREIGN TABLE {t}_loop () SERVER loopback OPTIONS (table_name '{t}')");
		$tail->declare(table => $relation)->create(query_col => 'at', ordered => 'true');
		$tail->on_target("CALL pgstream.run_pump('{t}')");
		$tail->is_exact;
	  };
}

# A restart gives the worker and its connections the new default.
$_->sql("ALTER SYSTEM SET default_transaction_isolation = 'repeatable read'") for @both;
$_->restart for @both;
scenario 'REPEATABLE READ as the default', $target, \@both, sub {
	my ($tail) = @_;
	$tail->sql($TABLE);
	$tail->pump;
	my ($writer, $name) = $tail->open_transaction('INSERT INTO {t} (n) VALUES (1)');
	overtake($tail, $name, sub { $writer->sql('COMMIT') });
};

done_testing();
