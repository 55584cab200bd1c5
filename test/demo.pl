# demo.pl: a pump and a naive poller follow the same busy table, and the pump's server is killed in mid-run.
use strict;
use warnings;

use PgStream::Process qw(now);
use PgStream::Test;

my $WRITERS = 8;
my $SECONDS = 6;                              # of writing, before the crash and again after it
my $COLUMNS = 'id, writer, note, created';

# What most hand-written pollers do.  It runs inside the source, so the crash does not touch it.
my $POLLER = <<'SQL';
CREATE TABLE polled (id bigint PRIMARY KEY);
CREATE TABLE writers_done ();
CREATE PROCEDURE poll() LANGUAGE plpgsql AS $$
DECLARE
  done boolean;
BEGIN
  LOOP
    done := EXISTS (SELECT FROM writers_done);
    INSERT INTO polled SELECT id FROM events WHERE id > (SELECT coalesce(max(id), 0) FROM polled);
    COMMIT;
    EXIT WHEN done;
    PERFORM pg_sleep(0.01);
  END LOOP;
END $$
SQL

my $PUMP = <<'SQL';
CREATE FOREIGN TABLE remote_events () SERVER source OPTIONS (table_name 'events', query_col 'id');
CREATE TABLE events (LIKE remote_events);
SELECT pgstream.create_pump('events', source => 'remote_events', target => 'events');
SELECT pgstream.start_pump('events');
SQL

my $terminal = -t STDOUT;    ## no critic (ProhibitInteractiveTest)
my ($source, $target);

# Rewrite the progress line (or, without a terminal, print one a second) until "is_done" says so.
sub show_progress
{
	my ($is_done) = @_;
	my ($from, $to, $shown_at) = ($source->session, $target->session, 0);

	wait_until(
		'the pump',
		sub {
			my ($pumped, $state, $error) =
			  @{ $to->rows('SELECT (SELECT count(*) FROM events), state, last_error FROM pgstream.pumps')->[0] };
			my ($written, $polled) =
			  @{ $from->rows('SELECT (SELECT count(*) FROM events), (SELECT count(*) FROM polled)')->[0] };
			my $done = $is_done->($written, $pumped);

			die "\nThe pump stopped: $error\n" if $state eq 'error';
			return 0 unless $done || $terminal || now() >= $shown_at + 1;
			printf '  source %6d   pump %6d   poller %6d%s', $written, $pumped, $polled,
			  $terminal && !$done ? "\r" : "\n";
			$shown_at = now();
			return $done;
		});
	return;
}

sub show_progress_for
{
	my ($seconds) = @_;
	my $end = now() + $seconds;
	return show_progress(sub { now() >= $end });
}

STDOUT->autoflush(1);
print "Starting two throwaway PostgreSQL servers, a source and a target.\n";
$source = start_source('postgres');
$target = start_target();
$source->create_events;
$source->sql($POLLER);
$source->attach($target, 'source');

print "\nOn the target:\n", $PUMP =~ s/^/  /mgr;
$target->sql($PUMP);

print "\n$WRITERS writers commit out of order on the source.  A poller reads WHERE id > last, every 10 ms.\n";
my $poller = $source->session;
$poller->begin('CALL poll()');
my $writers = $source->writers(count => $WRITERS);
show_progress_for($SECONDS);

print "\nkill -9 of the whole target server.  The writers go on.\n";
$target->kill9;
$target->start;
print "The target has recovered, and the pump resumes by itself.\n";
show_progress_for($SECONDS);

print "\nThe writers stop.\n";
$writers->stop;
$source->sql('INSERT INTO writers_done DEFAULT VALUES');
$poller->finish;
show_progress(sub { my ($written, $pumped) = @_; return $pumped >= $written; });

my ($rows, $checksum) = split /\|/, $source->fingerprint('events', $COLUMNS);
my ($copied, $copied_checksum) = split /\|/, $target->fingerprint('events', $COLUMNS);
my $equal  = $copied == $rows && $copied_checksum eq $checksum;
my $polled = $source->sql('SELECT count(*) FROM polled');

printf "\n  source   %6d rows, checksum %s\n", $rows, $checksum;
printf "  pgstream %6d rows, checksum %s: %s\n", $copied, $copied_checksum,
  $equal ? 'equal, with none lost or repeated' : 'NOT EQUAL';
printf "  poller   %6d rows: %d lost (%.0f%%)\n", $polled, $rows - $polled, 100 * ($rows - $polled) / $rows;
exit($equal ? 0 : 1);
