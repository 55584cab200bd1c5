# Writers.pm: concurrent writers whose transactions commit out of key order, or roll back.
package PgStream::Writers;

use strict;
use warnings;

use Carp;
use POSIX qw(WNOHANG);
use PgStream::Process qw(fork_child now wait_until);
use Time::HiRes qw(sleep);

sub new
{
	my ($class, $server, %options) = @_;
	my %load = (table => 'events', count => 8, seconds => 60, hold => 0.02, rollbacks => 0.1, seed => 1, %options);
	my $self = bless { %load, server => $server, deadline => now() + $load{seconds} }, $class;

	# A wrong table would otherwise pass for a server that is restarting.
	$server->sql("SELECT writer, note FROM $load{table} WHERE 1 = 0");

	# The writers get their order to stop as a file, which interrupts nothing.
	$self->{stop_file} = sprintf '%s/stop.%d', $server->dir, ++$server->{loads};
	for my $writer (1 .. $load{count})
	{
		push @{ $self->{pids} }, fork_child(sub { $self->_write($writer) });
	}
	return $self;
}

sub _transaction
{
	my ($self, $writer) = @_;
	my @inserts =
	  map { sprintf "INSERT INTO %s (writer, note) VALUES (%d, '%08x')", $self->{table}, $writer, rand 2**32 }
	  0 .. rand 3;

	return join ";\n", 'BEGIN', @inserts, $self->{server}->sleep_command(sprintf '%.4f', rand $self->{hold}),
	  rand() < $self->{rollbacks} ? 'ROLLBACK' : 'COMMIT';
}

# Carries on through a restart of the server, but fails if it never could write.
sub _write
{
	my ($self, $writer) = @_;
	my ($session, $worked, $error);

	srand $self->{seed} * 1000 + $writer;
	while (now() < $self->{deadline} && !-e $self->{stop_file})
	{
		$session //= $self->{server}->session;
		if (eval { $session->sql($self->_transaction($writer)); 1 })
		{
			$worked = 1;
			next;
		}
		($session, $error) = (undef, $@);
		sleep 0.05;
	}
	croak $error if $error && !$worked;
	return;
}

# False once their time is up and every writer has ended.
sub running
{
	my ($self) = @_;
	my @left;

	for my $pid (@{ $self->{pids} })
	{
		if    (waitpid($pid, WNOHANG) == 0) { push @left, $pid; }
		elsif ($?)                          { croak 'a writer failed'; }
	}
	$self->{pids} = \@left;
	return scalar @left;
}

# Wait until their time is up.  Afterwards none has a transaction open.
sub finish
{
	my ($self) = @_;
	wait_until('the writers to end', sub { !$self->running }, $self->{seconds} + PgStream::Process::patience());
	return;
}

# The same, but without waiting for their time to be up.
sub stop
{
	my ($self) = @_;
	PgStream::Process::append_file($self->{stop_file}, '');
	return $self->finish;
}

1;
