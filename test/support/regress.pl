# regress.pl regress|isolation NAME: run one pg_regress or isolation test on a new server, and report it as TAP.
use strict;
use warnings;

use PgStream::Process qw(spawn);
use PgStream::Test;
use Test::More tests => 1;

my ($suite, $name) = @ARGV;
my $logs   = $ENV{PGSTREAM_LOGS};
my $server = start_target(name => 'server', extension => 0);
my @driver =
  $suite eq 'regress'
  ? ($ENV{PG_REGRESS}, '--dbname=contrib_regression')
  : ($ENV{PG_ISOLATION_REGRESS}, '--dbname=isolation_regression');

waitpid spawn(
	[ @driver, $server->connection_arguments, '--bindir=', '--inputdir=.', "--outputdir=$logs", $name ],
	env => { PG_REGRESS_DIFF_OPTS => '-U3' },
	log => "$logs/driver.log"),
  0;

ok($? == 0, "$name gives expected/$name.out")
  or diag(read_file("$logs/regression.diffs") || read_file("$logs/driver.log"));
