# SQLite.pm: a throwaway SQLite file, in WAL mode, with the methods of a server that make sense for one.
package PgStream::SQLite;

use strict;
use warnings;

use parent 'PgStream::Server';

sub kind          { return 'sqlite'; }
sub stop_signal   { return 0; }
sub abort_signal  { return 0; }
sub create_reader { my ($self) = @_; return $self; }
sub uri           { my ($self, $database) = @_; return 'sqlite://' . ($database // $self->{database}); }
sub echo_command  { my ($self, $text)     = @_; return ".print $text"; }

sub create
{
	my ($class, %options) = @_;
	my $self = $class->new(%options);

	$self->{database} = "$self->{dir}/source.db";
	$self->sql('PRAGMA journal_mode = WAL');
	return $self;
}

sub client_command
{
	my ($self, %options) = @_;
	return (
		qw(sqlite3 -batch -bail -init /dev/null -nullvalue \N -separator),
		"\x1f", '-cmd', '.timeout 30000', $options{database} // $self->{database});
}

# A value must not hold a newline.
sub parse_rows
{
	my ($self, $output) = @_;
	return [ map { [ map { $_ eq '\N' ? undef : $_ } "$_\x1f" =~ /([^\x1f]*)\x1f/g ] } $output =~ /(.*)\n/g ];
}

sub events_columns
{
	return 'id INTEGER PRIMARY KEY AUTOINCREMENT, writer INTEGER, note TEXT, created DATETIME DEFAULT CURRENT_TIMESTAMP';
}

1;
