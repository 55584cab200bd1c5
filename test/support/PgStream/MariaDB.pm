# MariaDB.pm: a throwaway MariaDB.  It reads none of the system's settings, and its root has no TCP login.
package PgStream::MariaDB;

use strict;
use warnings;

use parent 'PgStream::Server';

use IO::Socket::UNIX;
use POSIX qw(SIGKILL SIGTERM);
use PgStream::Process qw(run);

sub kind         { return 'mariadb'; }
sub scheme       { return 'mysql'; }
sub stop_signal  { return SIGTERM; }
sub abort_signal { return SIGKILL; }

sub create
{
	my ($class, %options) = @_;
	my $self = $class->new(%options);

	# A server that starts cleans its temporary folder, so none can be shared.
	mkdir "$self->{dir}/tmp";
	$self->{settings} = [
		'--no-defaults', "--datadir=$self->{dir}/data", "--tmpdir=$self->{dir}/tmp",
		qw(--innodb-log-file-size=32M --innodb-flush-log-at-trx-commit=2 --innodb-flush-method=nosync)
	];
	run([ 'mariadb-install-db', @{ $self->{settings} }, qw(--auth-root-authentication-method=normal --skip-test-db) ],
		log => "$self->{dir}/install.log");
	$self->configure("character-set-server = utf8mb4\n" . ($options{conf} // ''));
	$self->start;

	$self->sql(
		"DELETE FROM mysql.global_priv WHERE host <> 'localhost'; FLUSH PRIVILEGES; CREATE DATABASE source",
		database => 'mysql');
	$self->{database} = 'source';
	return $self;
}

# Add "name = value" lines to the settings, for the next start.
sub configure
{
	my ($self, $lines) = @_;
	push @{ $self->{settings} }, map { '--' . s/\s*=\s*/=/r } $lines =~ /^\s*(\S.*?)\s*$/mg;
	return;
}

# Let the login that create_reader made change tables too.
sub allow_writes
{
	my ($self) = @_;
	$self->sql("GRANT INSERT, UPDATE, DELETE ON *.* TO ${\ $self->user }\@'%'");
	return $self;
}

sub create_reader
{
	my ($self) = @_;
	$self->sql("GRANT SELECT, PROCESS ON *.* TO ${\ $self->user }\@'%' IDENTIFIED BY '${\ $self->password }'");
	return $self;
}

sub server_command
{
	my ($self) = @_;
	return (
		'mariadbd', @{ $self->{settings} }, qw(--bind-address=127.0.0.1 --skip-name-resolve),
		"--port=$self->{port}", "--socket=$self->{dir}/socket", "--pid-file=$self->{dir}/pid");
}

# The socket opens early, but the greeting comes only when the server is ready.
sub is_ready
{
	my ($self) = @_;
	my $socket = IO::Socket::UNIX->new(Peer => "$self->{dir}/socket") or return 0;
	return sysread $socket, my $greeting, 1;
}

sub client_command
{
	my ($self, %options) = @_;
	my $user = $options{user} // 'root';
	return (
		qw(mariadb --no-defaults --batch --skip-column-names --unbuffered --default-character-set=utf8mb4),
		qw(--max-allowed-packet=1G --skip-reconnect),
		"--socket=$self->{dir}/socket", "--user=$user",
		$user eq $self->user ? '--password=' . $self->password : (),
		$options{database} // $self->{database});
}

# The client prints NULL and the string 'NULL' alike; both come back as undef.
sub parse_rows
{
	my ($self, $output) = @_;
	my %escapes = (0 => "\0", n => "\n", t => "\t", '\\' => '\\');
	my @rows    = map { [ "$_\t" =~ /([^\t]*)\t/g ] } $output =~ /(.*)\n/g;
	return [ map { [ map { $_ eq 'NULL' ? undef : s/\\([0nt\\])/$escapes{$1}/gr } @$_ ] } @rows ];
}

sub echo_command   { my ($self, $text)    = @_; return "SELECT '$text';"; }
sub sleep_command  { my ($self, $seconds) = @_; return "DO sleep($seconds)"; }
sub hex_to_integer { my ($self, $hex)     = @_; return "CAST(conv($hex, 16, 10) AS UNSIGNED)"; }

sub events_columns
{
	return 'id bigint AUTO_INCREMENT PRIMARY KEY, writer int, note text,
			created datetime(6) NOT NULL DEFAULT current_timestamp(6)';
}

1;
