# The options that say where a tail starts, in what order it delivers, and when it wakes.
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

my $TABLE = 'CREATE TABLE {t} (id {serial}, n int, at {timestamp}(6) DEFAULT {now})';
my $FIVE =
  "$TABLE; INSERT INTO {t} (n, at) SELECT seq, CAST(concat('2020-01-01 00:00:0', seq) AS {timestamp}) FROM {1..5}";

scenario 'monotonic_<column>', $target, [ $postgres, $mariadb ], sub {
	my ($tail) = @_;
	$tail->sql($FIVE);
	$tail->declare(options => { monotonic_at => 'true' })->pump;
	$tail->shows('position', qr/\A2020-01-01 00:00:05\z/, 'it names the key');
};

for my $case ([ id => '3' ], [ at => '2020-01-01 00:00:03' ], [ 'id,at' => '3 | 2020-01-01 00:00:03' ])
{
	scenario "position_key, by $case->[0]", $target, \@all, sub {
		my ($tail) = @_;
		$tail->sql($FIVE);
		$tail->pump(query_col => $case->[0], position_key => $case->[1])->delivers('4,5', 'it starts after that key');
		$tail->stop->start->delivers('4,5', 'a saved position wins');
	};
}

scenario 'position_key beyond the table', $target, \@all, sub {
	my ($tail) = @_;
	$tail->sql("$TABLE; INSERT INTO {t} (n) VALUES (1)");
	like($tail->create(position_key => 'soon'), qr/"soon" is not a position/, $tail->says('nonsense is refused'));
	$tail->pump(position_key => '3')->await_polls;
	$tail->sql('INSERT INTO {t} (n) VALUES (2), (3), (4)');
	$tail->delivers('4', 'it waits for the keys to get there');
};

for my $key (qw(id at))
{
	scenario "ordered, by $key", $target, \@all, sub {
		my ($tail) = @_;
		$tail->sql($TABLE);
		my ($writer, $name) = $tail->open_transaction('INSERT INTO {t} (n) VALUES (1)');
		$tail->sql('INSERT INTO {t} (n) VALUES (2)');
		$tail->pump(query_col => $key, ordered => 'true')->shows('blocked_by', $name, 'blocked_by names the writer');
		is($tail->status('waiting_on, rows_written'), 'an open transaction at the source|0', $tail->says('rows wait'));
		$writer->sql('COMMIT');
		$tail->delivers('1,2', 'and arrive in order');
		is($tail->status('waiting_on, blocked_by, lag_rows'), '||0', $tail->says('then nothing waits'));
	};
}

scenario 'ordered, by a date', $target, \@all, sub {
	my ($tail) = @_;
	$tail->sql(
		"CREATE TABLE {t} (n int PRIMARY KEY, day date); INSERT INTO {t} VALUES (2, current_date), (1, '2020-01-01')");
	$tail->pump(query_col => 'day', ordered => 'true')->await_rows(2);
	$tail->sql('INSERT INTO {t} VALUES (3, current_date)');
	$tail->delivers('1,2,3', 'rows of today do not wait for tomorrow');
};

scenario 'ordered, past a rollback and an unrelated BEGIN', $target, \@all, sub {
	my ($tail)    = @_;
	my $unrelated = $tail->open_transaction('SELECT 1');
	my $insert    = 'INSERT INTO {t} (n) VALUES';
	$tail->sql("$TABLE; $insert (1); BEGIN; $insert (2); ROLLBACK; $insert (3)");
	$tail->pump(ordered => 'true')->delivers('1,3', 'the gap is passed');
};

scenario 'ordered, within settle_time', $target, [$postgres], sub {
	my ($tail) = @_;
	$tail->sql($FIVE);
	like($tail->create(ordered => 'true', query_col => 'id,at'), qr/several columns/, $tail->says('one column only'));
	$tail->pump(ordered => 'true', settle_time => '1h')->shows('waiting_on', qr/\Asettle_time\z/, 'waiting_on says so');
};

scenario 'a full remembered set', $target, \@all, sub {
	my ($tail) = @_;
	$tail->sql($TABLE);
	my ($writer, $name) = $tail->open_transaction('INSERT INTO {t} (n) VALUES (0)');
	$tail->sql('INSERT INTO {t} (n) SELECT seq FROM {1..30}');
	$tail->pump(query_col => 'at', remember_limit => 10)->shows('blocked_by', $name, 'blocked_by names the writer');
	is($tail->status('waiting_on, rows_written'), 'an open transaction at the source|10', $tail->says('the rest wait'));
	$writer->sql('COMMIT');
	$tail->is_exact;
};

for my $case (
	[ tx_interval => id => 2 ],
	[ tx_interval => at => '2s' ],
	[ sort_window => id => 2 ],
	[ sort_window => at => 2000 ])
{
	my ($option, $key, $amount) = @$case;

	scenario "$option $amount, by $key", $target, \@all, sub {
		my ($tail) = @_;
		$tail->sql($FIVE);
		$tail->pump(query_col => $key, $option => $amount)->delivers('1,2,3', 'the newest are held back');
		like($tail->status('waiting_on'), qr/$option/, $tail->says('waiting_on says so'));

		# MariaDB reserves more keys for INSERT ... SELECT than it uses.
		my $id = $tail->mariadb ? 6 : 'DEFAULT';
		$tail->sql("INSERT INTO {t} VALUES ($id, 6, '2020-01-01 00:00:06')");
		$tail->delivers('1,2,3,4', 'until newer ones come');
	};
}

scenario 'sort_window, with keys out of order', $target, \@all, sub {
	my ($tail) = @_;
	$tail->sql('CREATE TABLE {t} (n int PRIMARY KEY); INSERT INTO {t} VALUES (1), (8), (10)');
	$tail->pump(query_col => 'n', sort_window => 5)->await_settled;
	$tail->sql('INSERT INTO {t} VALUES (9), (7), (20)');
	$tail->delivers('1,7,8,9,10', 'they are sorted');
};

scenario 'three rows, an empty poll and a restart', $target, \@all, sub {
	my ($tail) = @_;
	$tail->sql("$TABLE; INSERT INTO {t} (n) VALUES (1), (2), (3)");
	$tail->pump(query_col => 'at', settle_time => '1h')->delivers('1,2,3', 'they arrive');
	$target->restart;
	$tail->delivers('1,2,3', 'nothing is read again');
};

# Pauses double after the last row.  Once one has lasted 1.4s, the next poll is at least a second away.
sub is_woken
{
	my ($tail, $n) = @_;

	$tail->await("last_poll_at < clock_timestamp() - interval '1.4s' AND state = 'running'");
	my $due = $tail->status("last_poll_at + interval '2.5s'");
	$tail->sql("INSERT INTO {t} (n) VALUES ($n); NOTIFY \"New rows\"");
	$tail->await_rows($n);
	return is($tail->on_target("SELECT max(started_at) < '$due' FROM pgstream.progress WHERE pump = '{t}'"),
		't', $tail->says("row $n comes before the next poll is due"));
}

scenario 'notify_channel', $target, [ $postgres, $target ], sub {
	my ($tail) = @_;
	$tail->sql($TABLE);
	$tail->pump(notify_channel => 'New rows', polling_interval => '60s', retry_pause_min => '50ms');
	is_woken($tail, 1);
	$tail->source->restart;
	is_woken($tail, 2);
};

scenario 'notify_channel', $target, [$mariadb], sub {
	my ($tail) = @_;
	$tail->sql($TABLE);
	like($tail->create(notify_channel => 'rows'), qr/needs a PostgreSQL source/, $tail->says('it is refused'));
};

done_testing();
