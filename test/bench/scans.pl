# scans.pl: time a scan of every row and column beside a tuned foreign-data wrapper.  Exits with 1 if a floor is missed.
use strict;
use warnings;

use PgStream::Bench qw(bench_rows check_rows compare peer_of prepare_table run_job time_sql);

# The rows are decoded and dropped; an aggregate could be pushed down.
sub time_scan
{
	my ($table) = @_;
	return time_sql("EXPLAIN (ANALYZE, TIMING OFF) SELECT * FROM $table");
}

sub run_case
{
	my ($target, $source, $case) = @_;
	my $table = prepare_table($source, bench_rows());

	check_rows($target, $_, $table, "a scan of $_") for peer_of($case), $table;
	return compare($case, sub { time_scan(peer_of($case)) }, sub { time_scan($table) });
}

exit run_job('scans', bench_rows(), \&run_case);
