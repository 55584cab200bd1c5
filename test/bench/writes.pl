# writes.pl: time an INSERT into a foreign table beside a tuned wrapper.  Exits with 1 if a floor is missed.
use strict;
use warnings;

use List::Util qw(max);
use PgStream::Bench qw(bench_rows check_rows compare peer_of prepare_table run_job time_sql);

my $ROWS = max(1, int(bench_rows() / 10));

# Both foreign tables lead to the one remote table, which each round empties and fills again.
sub time_write
{
	my ($source, $table, $through) = @_;

	$source->sql("TRUNCATE $table");
	my $seconds = time_sql("INSERT INTO $through SELECT * FROM original");
	check_rows($source, $table, $table, "an INSERT into $through");
	return $seconds;
}

sub run_case
{
	my ($target, $source, $case) = @_;
	my $table = prepare_table($source, $ROWS);

	$target->sql("DROP TABLE IF EXISTS original; CREATE TABLE original AS TABLE $table; VACUUM ANALYZE original");
	return compare(
		$case,
		sub { time_write($source, $table, peer_of($case)) },
		sub { time_write($source, $table, $table) });
}

exit run_job('writes', $ROWS, \&run_case);
