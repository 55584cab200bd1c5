# run_staged.pl SCRIPT: build the extension, and run a Perl script against a private installation of it.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;

use File::Basename qw(basename);
use PgStream::Stage qw(stage_build stage_create stage_keep_logs stage_spawn);

my ($script) = @ARGV;
my $name = basename($script, '.pl');

stage_create();
my %built = stage_build(extension => 1);
die "could not build the extension\n" unless $built{extension};

my ($pid) = stage_spawn($name, [ $^X, $script ]);

# Waiting for any child also reaps the orphans of a killed server.
1 while waitpid(-1, 0) != $pid;
exit 0 if $? == 0;
die 'server logs: ' . stage_keep_logs($name) . "\n";
