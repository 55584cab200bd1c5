# check_source's items, and the warnings that create_pump makes of them.
use strict;
use warnings;

use PgStream::Tail qw(scenario);
use PgStream::Test;
use Test::More;

my $target   = start_target();
my $postgres = start_source('postgres');
my $mariadb  = start_source('mariadb');
my @all      = ($postgres, $mariadb, $target);

$_->attach($target, $_->kind) for $postgres, $mariadb;

my $TABLE = 'CREATE TABLE {t} (id {serial}, n int, at {timestamp}(6))';

sub failed
{
	my ($findings) = @_;
	return join ',', grep { $findings->{$_} =~ /\Af/ } sort keys %$findings;
}

scenario 'a sound table', $target, \@all, sub {
	my ($tail) = @_;
	$tail->sql($TABLE);
	my $findings = $tail->findings;
	is( join(',', sort keys %$findings),
		'fence,guarantee,identity,index,nulls,query_col,reachable' . ($tail->mariadb ? '' : ',sequence'),
		$tail->says('the items'));
	is(failed($findings), '', $tail->says('none fails'));
	like($findings->{guarantee}, qr/Exactly once.*\(2s\)/, $tail->says('the guarantee'));
	is($tail->create, '', $tail->says('no warning'));
};

scenario 'a key with no index, and NULLs', $target, \@all, sub {
	my ($tail) = @_;
	$tail->sql($TABLE);
	is(failed($tail->findings(query_col => 'at')), 'index', $tail->says('the first is only slow'));
	$tail->sql('INSERT INTO {t} (n) VALUES (1)');
	is(failed($tail->findings(query_col => 'at')),    'guarantee,index,nulls', $tail->says('the second risks rows'));
	is(failed($tail->findings(query_col => 'at,id')), 'index', $tail->says('unless another column covers them'));
	like($tail->create(query_col => 'at'), qr/WARNING.*NULL in column "at"/s, $tail->says('create_pump warns'));
};

scenario 'nothing to tail by', $target, \@all, sub {
	my ($tail) = @_;
	$tail->sql('CREATE TABLE {t} (n int, word text)');
	like($tail->findings->{columns}, qr/\Af.*no identity or serial key.*query_col/, $tail->says('no key'));
	like($tail->findings(query_col => 'word')->{columns}, qr/\Af.*of type text/,     $tail->says('a wrong type'));
	like($tail->findings(query_col => 'none')->{columns}, qr/\Af.*no column "none"/, $tail->says('a wrong name'));
	like($tail->findings(query_col => 'n')->{identity},   qr/\Af.*key_columns/,      $tail->says('no identity'));
	like($tail->findings(query_col => 'n,N')->{columns},  qr/\Af.*twice/,            $tail->says('one column twice'));
};

scenario 'a table that is gone', $target, [ $postgres, $mariadb ], sub {
	my ($tail) = @_;
	$tail->sql($TABLE);
	$tail->declare->sql('DROP TABLE {t}');
	is(failed($tail->findings), 'guarantee,reachable', $tail->says('it is not reachable'));
};

scenario 'a view of a foreign table', $target, [$postgres], sub {
	my ($tail) = @_;
	$tail->sql($TABLE);
	$tail->declare->on_target('CREATE VIEW {t}_inner AS TABLE {t}_remote; CREATE VIEW {t}_outer AS TABLE {t}_inner');
	like(
		$tail->on_target(
			q[SELECT * FROM pgstream.check_source('{t}_outer', '{"query_col": "id"}') WHERE item = 'writers']),
		qr/\|f\|.*another server/,
		$tail->says('its writers cannot be seen'));
};

scenario 'a cached sequence', $target, [ $postgres, $target ], sub {
	my ($tail) = @_;
	$tail->sql("$TABLE; ALTER SEQUENCE {t}_id_seq CACHE 20");
	like($tail->findings->{sequence}, qr/\Af.*CACHE 20.*CACHE 1/, $tail->says('check_source names it'));
	like($tail->create,               qr/WARNING.*CACHE 20/s,     $tail->says('create_pump warns'));
};

scenario 'a sequence that is cached while the pump runs', $target, [ $postgres, $target ], sub {
	my ($tail) = @_;
	$tail->sql("$TABLE; INSERT INTO {t} (n) VALUES (1)");
	$tail->pump->await_settled;
	$tail->sql('ALTER SEQUENCE {t}_id_seq CACHE 20; INSERT INTO {t} (n) VALUES (2)');
	$tail->shows('last_error', qr/\Awarning: .*CACHE 20/, 'the pump warns');
	$tail->is_exact;
};

scenario 'a column that the foreign table leaves out', $target, [ $postgres, $mariadb ], sub {
	my ($tail) = @_;
	$tail->sql($TABLE);
	$tail->declare->on_target('ALTER FOREIGN TABLE {t}_remote DROP at');
	like($tail->create($_ => 'at'), qr/ERROR.*no column "at"/, $tail->says("a pump's $_ cannot reach it"))
	  for qw(query_col key_columns);
	$tail->on_target(q[ALTER FOREIGN TABLE {t}_remote OPTIONS (ADD query_col 'at')]);
	like($tail->findings->{query_col}, qr/\At.*"at"/, $tail->says("the table's own can"));
};

scenario 'a role with SELECT on the table alone', $target, [$postgres], sub {
	my ($tail) = @_;
	$tail->sql("$TABLE; REVOKE pg_read_all_data FROM reader; GRANT SELECT ON {t} TO reader");
	like($tail->findings->{sequence}, qr/\At.*cannot be read.*grant SELECT/, $tail->says('the sequence is named'));
	my ($writer, $name) = $tail->open_transaction('INSERT INTO {t} (n) VALUES (1)');
	$tail->sql('INSERT INTO {t} (n) VALUES (2)');
	$tail->pump->shows('blocked_by', $name, 'the fence works');
	$writer->sql('COMMIT');
	$tail->is_exact;

	$tail->stop->sql('TRUNCATE {t} RESTART IDENTITY; INSERT INTO {t} (n) SELECT seq FROM {1..5}');
	$tail->start->shows('last_error', qr/gone backwards/, 'and so does the guard');
};

scenario 'no access to pg_locks', $target, [$postgres], sub {
	my ($tail) = @_;
	$tail->sql("$TABLE; GRANT SELECT ON {t} TO reader; REVOKE SELECT ON pg_locks FROM PUBLIC");
	$tail->sql('INSERT INTO {t} (n, at) VALUES (1, now())');
	like($tail->findings->{fence}, qr/\Af.*\(60s\).*pg_locks/, $tail->says('check_source names it'));
	$tail->pump(query_col => 'id,at')->is_exact;
};

scenario 'a server that is down', $target, [$postgres], sub {
	my ($tail) = @_;
	$tail->sql("$TABLE; GRANT SELECT ON {t} TO reader");
	$tail->declare;
	$postgres->stop;
	is(failed($tail->findings), 'guarantee,reachable', $tail->says('it is not reachable'));
};

done_testing();
