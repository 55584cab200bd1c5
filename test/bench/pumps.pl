# pumps.pl: time a pump beside a tuned foreign-data wrapper, and measure its memory at ten times the rows.
#
# Only ratios within one run mean anything.  Exits with 1 if a floor is missed or memory is not flat.
use strict;
use warnings;

use List::Util qw(max min sum0);
use PgStream::Process qw(descendants now);
use PgStream::Test;
use Time::HiRes qw(sleep);

my @CASES = (
	{ name => 'postgres',     kind => 'postgres', key => '',                   floor => 2,   goal => 3 },
	{ name => 'postgres_key', kind => 'postgres', key => ', PRIMARY KEY (id)', floor => 1.5, goal => 2.2 },
	{ name => 'mariadb',      kind => 'mariadb',  key => '',                   floor => 2,   goal => 3.5 });
my %PEER = (postgres => 'postgres_fdw', mariadb => 'mysql_fdw');

my $ROWS    = $ENV{ROWS} || 1_000_000;
my $SCALE   = $ENV{SCALE} // 10;
my $ROUNDS  = 3;
my $POLL    = 0.01;
my $COLUMNS = 'id bigint, customer int, amount numeric(12,2), status text, note text, created timestamp';
my $NAMES   = 'id, customer, amount, status, note, created';

# Memory is flat if it stays under the limit, and grows by no more than the allocator's noise.
my ($MEMORY_LIMIT_MB, $MEMORY_SLACK, $MEMORY_SLACK_MB) = (100, 1.2, 4);

# The target is durable, as in production; the sources hold their tables in memory.
my %SETTINGS = (
	target   => "fsync = on\nshared_buffers = 512MB\nmax_wal_size = 8GB\ncheckpoint_timeout = 1h\nautovacuum = off",
	postgres => "shared_buffers = 512MB\nmax_wal_size = 8GB\nautovacuum = off",
	mariadb  => "innodb-buffer-pool-size = 2G\ninnodb-log-file-size = 512M");

my ($target, %fingerprints, @misses);

sub fill_sql
{
	my ($kind, $table, $rows) = @_;

	return "CREATE TABLE $table ($COLUMNS);
		INSERT INTO $table
		SELECT n, n % 50000, n % 1000000 / 100.0, (ARRAY['new', 'paid', 'shipped', 'returned'])[n % 4 + 1],
			   md5(n::text) || left(md5(n::text), 8), timestamp '2025-01-01' + n * interval '1 second'
		FROM generate_series(1, $rows) n;
		ALTER TABLE $table ADD PRIMARY KEY (id);
		VACUUM (FREEZE, ANALYZE) $table;
		CHECKPOINT" if $kind eq 'postgres';

	return "CREATE TABLE $table (${\ $COLUMNS =~ s/timestamp/datetime/r }, PRIMARY KEY (id));
		SET unique_checks = 0, foreign_key_checks = 0;
		INSERT INTO $table
		SELECT seq, seq % 50000, seq % 1000000 / 100, elt(seq % 4 + 1, 'new', 'paid', 'shipped', 'returned'),
			   concat(md5(seq), left(md5(seq), 8)), timestamp '2025-01-01 00:00:00' + INTERVAL seq SECOND
		FROM seq_1_to_$rows;
		ANALYZE TABLE $table";
}

# Fill a source table, and return the name of pgstream's foreign table over it.
sub prepare_table
{
	my ($source, $rows) = @_;
	my $kind = $source->kind;
	my $name = "${kind}_$rows";

	return $name if $fingerprints{$name};
	$source->sql(fill_sql($kind, $name, $rows));
	$fingerprints{$name} = $source->fingerprint($name, $NAMES);
	$target->sql("CREATE FOREIGN TABLE $name () SERVER $kind OPTIONS (table_name '$name', query_col 'id')");
	return $name;
}

sub prepare_source
{
	my ($kind) = @_;
	my $source = start_source($kind, conf => $SETTINGS{$kind});
	my ($peer, $database) = ($PEER{$kind}, $source->database);

	$source->attach($target, $kind);
	my $table = prepare_table($source, $ROWS);
	my ($on_server, $user, $on_table) =
	  $kind eq 'postgres' ? (", dbname '$database'", 'user', '') : ('', 'username', ", dbname '$database'");
	$target->sql(
		"CREATE EXTENSION $peer;
		 CREATE SERVER $peer FOREIGN DATA WRAPPER $peer
		   OPTIONS (host '127.0.0.1', port '${\ $source->port }', fetch_size '10000' $on_server);
		 CREATE USER MAPPING FOR CURRENT_USER SERVER $peer
		   OPTIONS ($user '${\ $source->user }', password '${\ $source->password }');
		 CREATE FOREIGN TABLE $peer ($COLUMNS) SERVER $peer OPTIONS (table_name '$table' $on_table)");
	return $source;
}

sub new_copy
{
	my ($case) = @_;
	$target->sql("DROP TABLE IF EXISTS copy; CREATE TABLE copy ($COLUMNS $case->{key}); CHECKPOINT");
	return;
}

sub check_copy
{
	my ($table, $copier) = @_;
	my $found = $target->fingerprint('copy', $NAMES);

	die "$copier copied $found (rows|checksum), but the source has $fingerprints{$table}\n"
	  if $found ne $fingerprints{$table};
	return;
}

sub time_peer
{
	my ($case, $table) = @_;
	my $session = $target->session;

	new_copy($case);
	$session->sql('SELECT 1');
	my $started = now();
	$session->sql("INSERT INTO copy SELECT * FROM $PEER{$case->{kind}}");
	my $seconds = now() - $started;
	check_copy($table, $PEER{ $case->{kind} });
	return $seconds;
}

# From start_pump until the last row is visible.  "watch" is given the worker's pid at each poll.
sub time_pump
{
	my ($case, $table, $rows, $watch) = @_;
	my $session = $target->session;

	new_copy($case);
	$session->sql("SELECT pgstream.create_pump('bench', source => '$table', target => 'copy')");
	my $started = now();
	$session->sql("SELECT pgstream.start_pump('bench')");
	while (1)
	{
		my ($written, $pid, $error) =
		  @{ $session->rows('SELECT rows_written, pid, last_error FROM pgstream.pumps')->[0] };

		die "the pump failed: $error\n" if defined $error;
		die "the pump did not finish\n" if now() > $started + PgStream::Process::patience();
		$watch->($pid) if $watch && $pid;
		last           if ($written // 0) >= $rows;
		sleep $POLL;
	}
	my $seconds = now() - $started;
	$session->sql(
		"SELECT pgstream.stop_pump('bench'); SELECT pgstream.wait_pump('bench'); SELECT pgstream.drop_pump('bench')");
	check_copy($table, 'the pump');
	return $seconds;
}

sub compare_speed
{
	my ($case, $source) = @_;
	my $table = prepare_table($source, $ROWS);
	my (@peer, @pump);

	for (1 .. $ROUNDS)
	{
		push @peer, time_peer($case, $table);
		push @pump, time_pump($case, $table, $ROWS);
	}
	my $ratio = min(@peer) / min(@pump);
	push @misses, "$case->{name} is under its floor" if $ratio < $case->{floor};
	printf "%-13s speed   %s %.2f s, pump %.2f s: %.2fx (floor %gx, goal %gx)\n", $case->{name},
	  $PEER{ $case->{kind} }, min(@peer), min(@pump), $ratio, $case->{floor}, $case->{goal};
	return;
}

# Anonymous memory leaves out shared buffers and the programs' own files.
sub private_mb
{
	my @pids = @_;
	return sum0(map { read_file("/proc/$_/status") =~ /^RssAnon:\s*(\d+)/m } @pids) / 1024;
}

# The restart gives a worker that has not yet grown.
sub measure_memory
{
	my ($case, $source, $rows) = @_;
	my $table = prepare_table($source, $rows);
	my %peak  = (worker => 0, helper => 0, both => 0);

	$target->restart;
	$peak{seconds} = time_pump(
		$case, $table, $rows,
		sub {
			my ($pid) = @_;
			my %mb = (worker => private_mb($pid), helper => private_mb(descendants($pid)));
			$mb{both} = $mb{worker} + $mb{helper};
			$peak{$_} = max($peak{$_}, $mb{$_}) for keys %mb;
		});
	die "the pump's worker was never seen\n" unless $peak{worker};
	printf "%-13s memory  %9d rows in %5.2f s: peak %.1f MB (worker %.1f, helper %.1f)\n", $case->{name}, $rows,
	  @peak{qw(seconds both worker helper)};
	return $peak{both};
}

sub compare_memory
{
	my ($case, $source) = @_;
	my ($small, $large) = map { measure_memory($case, $source, $_) } $ROWS, $ROWS * $SCALE;

	push @misses, "$case->{name} takes over $MEMORY_LIMIT_MB MB" if max($small, $large) > $MEMORY_LIMIT_MB;
	push @misses, "$case->{name} takes more memory for more rows" if $large > $small * $MEMORY_SLACK + $MEMORY_SLACK_MB;
	return;
}

my @cases = grep { !$ENV{CASE} || $_->{name} eq $ENV{CASE} } @CASES;
die "CASE must be one of: @{[ map { $_->{name} } @CASES ]}\n" unless @cases;
die "ROWS and SCALE must be whole numbers\n" if $ROWS !~ /\A[1-9]\d*\z/ || $SCALE !~ /\A\d+\z/;

local $ENV{PG_TEST_TIMEOUT_DEFAULT} = 1800;
STDOUT->autoflush(1);
print "$ROWS rows, interleaved, best of $ROUNDS; every copy is checked against its source\n";
$target = start_target(conf => $SETTINGS{target});

for my $kind (source_kinds())
{
	my @chosen = grep { $_->{kind} eq $kind } @cases or next;
	my $source = prepare_source($kind);

	compare_speed($_, $source) for @chosen;
	compare_memory($_, $source) for $SCALE ? @chosen : ();
	$source->discard;
}
print @misses ? map { "MISSED: $_\n" } @misses : 'Every floor is reached' . ($SCALE ? ", and memory is flat.\n" : ".\n");
exit(@misses ? 1 : 0);
