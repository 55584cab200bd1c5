# Every table of the Chinook data, pumped from each database, equals its source in every column.
use strict;
use warnings;
use PgStream::Test;
use Test::More;

my %scripts   = (postgres => 'Chinook_PostgreSql.sql', mariadb => 'Chinook_MySql.sql');
my %databases = (postgres => 'chinook',                mariadb => 'Chinook');
my %counts    = (
	Album    => 347, Artist        => 275,  Customer    => 59,   Employee  => 8,
	Genre    => 25,  Invoice       => 412,  InvoiceLine => 2240, MediaType => 5,
	Playlist => 18,  PlaylistTrack => 8715, Track       => 3503);
my $target;

for my $kind (source_kinds())
{
  SKIP:
	{
		my $script = data_path("chinook/$scripts{$kind}") or skip 'the Chinook data is absent', 2 * keys %counts;
		my $source = start_source($kind);
		my $spell  = sub { my ($name) = @_; return $kind eq 'mariadb' ? $name : lc $name =~ s/(?<=.)([A-Z])/_$1/gr };

		$target //= start_target();
		$source->sql(read_file($script));
		$source->attach($target, $kind, uri => $source->uri($databases{$kind}), settle_time => '100ms');
		for my $name (sort keys %counts)
		{
			my ($table, $local) = ($spell->($name), lc "${kind}_$name");

			# The first column of playlist_track's key is shared by thousands of rows.
			my $key = $spell->($name eq 'PlaylistTrack' ? 'PlaylistId' : "${name}Id");
			$target->sql(
				"CREATE FOREIGN TABLE $local () SERVER $kind OPTIONS (table_name '$table', query_col '$key');
				 CREATE TABLE ${local}_copy (LIKE $local);
				 SELECT pgstream.create_pump('$local', '$local', '${local}_copy');
				 SELECT pgstream.start_pump('$local', quit_at_eof => true)");
		}
		for my $name (sort keys %counts)
		{
			my ($table, $local) = ($spell->($name), lc "${kind}_$name");

			is( $target->sql("SELECT pgstream.wait_pump('$local'); SELECT count(*) FROM ${local}_copy"),
				"success\n$counts{$name}", "$kind $table is pumped");
			is_deeply(
				$target->rows("SELECT * FROM ${local}_copy ORDER BY 1, 2"),
				$source->rows("SELECT * FROM $table ORDER BY 1, 2", database => $databases{$kind}),
				"$kind $table equals its source");
		}
	}
}

done_testing();
