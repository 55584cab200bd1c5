# The conformance suite, on every source that can run here and on one that the environment names.
use strict;
use warnings;
use PgStream::Conformance qw(conform);
use PgStream::Test;
use Test::More;

my $target = start_target();

sub login { my ($source) = @_; return (target => $target, user => $source->user, password => $source->password); }

my $postgres = start_source('postgres', conf => "timezone = 'Pacific/Chatham'");
$postgres->sql('GRANT CREATE ON SCHEMA public TO reader');
my @postgres = (login($postgres), schema => 'public', types => 'postgres');
conform(@postgres, name => 'libpq', uri => $postgres->uri);
conform(
	@postgres,
	name       => 'generic',
	uri        => 'odbc:DRIVER={PostgreSQL Unicode};SERVER=127.0.0.1;DATABASE=postgres;PORT=' . $postgres->port,
	savepoints => 0);

my $mariadb = start_source('mariadb', conf => 'default-time-zone = +03:00');
$mariadb->sql("GRANT ALL ON source.* TO reader\@'%'");
conform(login($mariadb), name => 'mariadb', uri => $mariadb->uri, schema => 'source', types => 'mysql');

conform(target => $target, name => 'sqlite', uri => start_source('sqlite')->uri, schema => 'main', types => 'sqlite');

if (my $uri = $ENV{PGSTREAM_URI})
{
	my %schemes = (postgresql => 'postgres', mariadb => 'mysql', odbc => 'generic');
	my ($scheme) = $uri =~ /\A(?:jdbc:)?(\w+)/;

	conform(
		target     => $target,
		name       => 'given',
		uri        => $uri,
		user       => $ENV{PGSTREAM_USER},
		password   => $ENV{PGSTREAM_PASSWORD},
		options    => $ENV{PGSTREAM_OPTIONS},
		schema     => $ENV{PGSTREAM_SCHEMA} // 'public',
		types      => $ENV{PGSTREAM_TYPES} // $schemes{$scheme} // $scheme,
		savepoints => $scheme ne 'odbc' || scalar(($ENV{PGSTREAM_OPTIONS} // '') =~ /\bdialect '(?!generic)/));
}
done_testing();
