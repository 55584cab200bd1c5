# Session.pm: one connection, held open through the database's own client program.  An error ends it.
package PgStream::Session;

use strict;
use warnings;

use Carp;
use IO::Handle;
use IO::Select;
use List::Util qw(max);
use PgStream::Process qw(now patience spawn);

our @CARP_NOT = qw(PgStream::Server PgStream::Process);

my $MARK = '--pgstream-end-of-results--';

sub new
{
	my ($class, $server, %options) = @_;
	my $self = bless { server => $server, owner => $$, timeout => $options{timeout}, messages => '' }, $class;

	pipe my $stdin,       $self->{stdin} or croak "could not make a pipe: $!";
	pipe $self->{stdout}, my $stdout     or croak "could not make a pipe: $!";
	pipe $self->{stderr}, my $stderr     or croak "could not make a pipe: $!";
	$self->{pid} =
	  spawn([ $server->client_command(%options) ], stdin => $stdin, stdout => $stdout, stderr => $stderr);
	$self->{$_}->blocking(0) for qw(stdin stdout stderr);
	return $self;
}

# Send statements without waiting for them, as when they will block.  finish() collects the result.
sub begin
{
	my ($self, $sql) = @_;
	local $SIG{PIPE} = 'IGNORE';

	croak 'the session is closed' unless $self->{pid};
	croak 'the session is busy' if defined $self->{running};
	$self->{running} = length $sql > 500 ? substr($sql, 0, 500) . '...' : $sql;
	$self->{deadline} = now() + ($self->{timeout} // patience());
	$self->{input}    = ($sql =~ s/[\s;]*\z//r) . "\n;\n" . $self->{server}->echo_command($MARK) . "\n";
	$self->{output}   = $self->{messages} = '';
	utf8::encode($self->{input}) if utf8::is_utf8($self->{input});
	$self->_exchange while length $self->{input};
	return;
}

sub _exchange
{
	my ($self) = @_;
	my $reading = IO::Select->new(@$self{qw(stdout stderr)});
	my $writing = IO::Select->new(length $self->{input} ? $self->{stdin} : ());

	IO::Select->select($reading, $writing, undef, max(0, $self->{deadline} - now()));
	substr $self->{input}, 0, syswrite($self->{stdin}, $self->{input}) // 0, '' if length $self->{input};

	# Messages are read last, so that they are complete whenever the output is.
	my $count = sysread $self->{stdout}, $self->{output}, 65536, length $self->{output};
	1 while sysread $self->{stderr}, $self->{messages}, 65536, length $self->{messages};

	$self->_fail('failed')    if defined $count && $count == 0;
	$self->_fail('timed out') if !$count && now() > $self->{deadline};
	return;
}

sub _fail
{
	my ($self, $how) = @_;
	my $sql = $self->{running};

	$self->disconnect;
	$self->{failure} = $how;
	croak "SQL $how on $self->{server}{name}: $sql\n$self->{messages}";
}

sub _finish_rows
{
	my ($self) = @_;

	croak 'the session is not running anything' unless defined $self->{running};
	$self->{deadline} = now() + ($self->{timeout} // patience());
	$self->_exchange until $self->{output} =~ s/$MARK\n\z//;
	delete $self->{running};
	return $self->{server}->parse_rows($self->{output});
}

sub finish
{
	my ($self) = @_;
	return join "\n", map { join '|', map { $_ // '' } @$_ } @{ $self->_finish_rows };
}

# The result as "psql -At" prints it.  Dies on an error.
sub sql
{
	my ($self, $sql) = @_;
	$self->begin($sql);
	return $self->finish;
}

# The result as a reference to an array of rows, with undef for NULL.
sub rows
{
	my ($self, $sql) = @_;
	$self->begin($sql);
	return $self->_finish_rows;
}

# The errors, warnings and notices that the statements draw; empty if there are none.
sub messages
{
	my ($self, $sql) = @_;

	return $self->{messages} if eval { $self->sql($sql); 1 } || ($self->{failure} // '') eq 'failed';
	croak $@;
}

# An open transaction rolls back.
sub disconnect
{
	my ($self) = @_;
	my $pid = delete $self->{pid} or return;
	local ($?, $!) = (0, 0);
	local $SIG{PIPE} = 'IGNORE';

	kill 'KILL', $pid if defined delete $self->{running} || !syswrite $self->{stdin}, "\\q\n";
	close $self->{$_} for qw(stdin stdout stderr);
	waitpid $pid, 0;
	return;
}

sub DESTROY
{
	my ($self) = @_;
	$self->disconnect if $self->{owner} == $$ && ${^GLOBAL_PHASE} ne 'DESTRUCT';
	return;
}

1;
