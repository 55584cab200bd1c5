# What can be seen of SQL Server's dialect without a server: FreeTDS's first packet, and times of seven digits.
use strict;
use warnings;
use IO::Socket::INET;
use PgStream::Test;
use POSIX ();
use Test::More;

my $target   = start_target();
my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Proto => 'tcp', Listen => 1, Timeout => 60);
my $port     = $listener->sockport;

$target->sql(
	"CREATE SERVER tds FOREIGN DATA WRAPPER pgstream OPTIONS (uri 'sqlserver://127.0.0.1:$port', driver 'FreeTDS');
	 CREATE USER MAPPING FOR CURRENT_USER SERVER tds OPTIONS (user_name 'app', password 'secret');
	 CREATE FOREIGN TABLE orders (id int) SERVER tds");

sub scan_with
{
	my ($properties) = @_;

	return $target->messages(
		"ALTER SERVER tds OPTIONS (SET uri 'jdbc:sqlserver://127.0.0.1:$port;$properties');\nTABLE orders");
}

# The ENCRYPTION option of the PRELOGIN packet, which follows a header of eight bytes.
sub read_encryption
{
	my $client = $listener->accept or return 255;

	read($client, my $header, 8);
	read($client, my $body, unpack('x2 n', $header) - 8);
	for (my $at = 0; $at < length $body; $at += 5)
	{
		my ($option, $offset) = unpack("x$at C n", $body);
		return ord substr($body, $offset, 1) if $option == 1;
	}
	return 255;
}

sub encryption_asked
{
	my ($properties) = @_;
	my $pid = fork // die "could not fork: $!";

	POSIX::_exit(read_encryption()) if $pid == 0;
	like(scan_with($properties), qr/ERROR: .*"tds"/, "$properties: a server that hangs up gives an error");
	waitpid($pid, 0);
	return $? >> 8;
}

is(encryption_asked('encrypt=true'),  1, 'encrypt=true makes the driver demand TLS');
is(encryption_asked('encrypt=false'), 0, 'encrypt=false does not');
like(
	scan_with('encrypt=true;trustServerCertificate=false'),
	qr/FreeTDS cannot check.*freetds\.conf/s,
	'a check that the driver would skip is refused');

# The dialect reads times as text, as this PostgreSQL source does a text column.
my $source = start_source('postgres');
$source->sql(
	"CREATE TABLE fine AS SELECT '2024-05-06 07:08:09.1234560' AS zero, '2024-05-06 07:08:09.1234561' AS one");
$source->attach($target, 'far');
$target->sql('CREATE FOREIGN TABLE fine (zero timestamp, one timestamp) SERVER far');
is($target->sql('SELECT zero::time FROM fine'), '07:08:09.123456', 'a seventh digit of zero loses nothing');
like(
	$target->messages('SELECT one FROM fine'),
	qr/finer than a microsecond.*type text.*column "one" of source "fine"/s,
	'any other is an error that names the column and the remedy');

done_testing();
