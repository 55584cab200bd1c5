# A row that commits after higher keys have been copied arrives all the same, and once.

setup
{
	CREATE EXTENSION pgstream;
	CREATE TABLE src (id serial PRIMARY KEY);
	CREATE TABLE dst (id int);
	SELECT FROM pgstream.create_pump('p', 'src', 'dst', options => jsonb_build_object('settle_time', '0s'));
}

teardown
{
	DROP EXTENSION pgstream;
	DROP TABLE src, dst;
}

session slow
step slow_insert	{ BEGIN; INSERT INTO src DEFAULT VALUES; }
step slow_commit	{ COMMIT; }
step slow_rollback	{ ROLLBACK; }

session quick
step quick_insert	{ INSERT INTO src DEFAULT VALUES; }
step run			{ CALL pgstream.run_pump('p'); }
step copied			{ SELECT array_agg(id ORDER BY id) FROM dst; }

permutation slow_insert quick_insert run run copied slow_commit run run copied
permutation slow_insert quick_insert run slow_rollback quick_insert run copied
