# MySQL.pm: a throwaway MySQL, from the installation in PGSTREAM_MYSQL.
package PgStream::MySQL;

use strict;
use warnings;

use parent 'PgStream::MariaDB';

use PgStream::Process qw(run);

sub kind { return 'mysql'; }

sub create
{
	my ($class, %options) = @_;
	my $self = $class->new(%options);

	mkdir "$self->{dir}/tmp";
	$self->{settings} = [
		'--no-defaults', "--datadir=$self->{dir}/data", "--tmpdir=$self->{dir}/tmp",
		qw(--innodb-flush-log-at-trx-commit=2 --innodb-flush-method=nosync --skip-log-bin --secure-file-priv=NULL)
	];
	run([ "$ENV{PGSTREAM_MYSQL}/bin/mysqld", @{ $self->{settings} }, '--initialize-insecure' ],
		log => "$self->{dir}/install.log");
	$self->configure("mysqlx = OFF\n" . ($options{conf} // ''));
	$self->start;

	$self->sql('CREATE DATABASE source', database => 'mysql');
	$self->{database} = 'source';
	return $self;
}

sub create_reader
{
	my ($self) = @_;
	my $login = $self->user . "\@'%'";

	$self->sql("CREATE USER $login IDENTIFIED BY '${\ $self->password }'; GRANT SELECT, PROCESS ON *.* TO $login");
	return $self;
}

sub server_command
{
	my ($self) = @_;
	my (undef, @arguments) = $self->SUPER::server_command;
	return ("$ENV{PGSTREAM_MYSQL}/bin/mysqld", @arguments);
}

sub client_command
{
	my ($self, @options)   = @_;
	my (undef, @arguments) = $self->SUPER::client_command(@options);
	return ("$ENV{PGSTREAM_MYSQL}/bin/mysql", @arguments);
}

1;
