/* test_writing.c: the statements of each style of writing, and their limits. */
#include "pgstream/core/writing.h"
#include "unit.h"

static RemoteColumn		   columns[] = {{.name = "k"}, {.name = "v"}};
static const RemoteColumn *listed[] = {&columns[0], &columns[1]};
static const RemoteTable   table = {.schema = "s", .name = "x", .ncolumns = 2, .columns = columns};
static Text				   sql;

static void
bare_name(Text *text, const char *name)
{
	text_add(text, name);
}

/* The key is the first column. */
static const WriteShape *
shape_of(DialectWriting style, int ncolumns)
{
	static DialectWriting writing;
	static Dialect		  dialect = {.writing = &writing, .quote_name = bare_name};
	static WriteShape	  shape;

	writing = style;
	shape = (WriteShape){&dialect, &table, ncolumns, listed, 1, listed};
	sql.length = 0;
	return &shape;
}

static void
assert_insert(DialectWriting style, int ncolumns, int nrows, OnConflict conflict, const char *expected)
{
	write_insert_sql(&sql, shape_of(style, ncolumns), nrows, conflict);
	assert_string_equal(sql.data, expected);
}

static void
test_insert(void **state)
{
	assert_insert((DialectWriting){0}, 2, 1, CONFLICT_FAIL, "INSERT INTO s.x (k, v) VALUES (?, ?)");
	assert_insert((DialectWriting){0}, 0, 1, CONFLICT_FAIL, "INSERT INTO s.x (k) VALUES (DEFAULT)");
	assert_insert(*dialect_mysql.writing, 0, 1, CONFLICT_FAIL, "INSERT INTO s.x () VALUES ()");
	assert_insert(*dialect_postgres.writing, 2, 2, CONFLICT_SKIP,
				  "INSERT INTO s.x (k, v) VALUES ($1, $2), ($3, $4) ON CONFLICT DO NOTHING");
	assert_insert(
		(DialectWriting){ROWS_DUAL}, 2, 2, CONFLICT_FAIL,
		"INSERT INTO s.x (k, v) SELECT * FROM (SELECT ? k, ? v FROM dual UNION ALL SELECT ?, ? FROM dual)");
}

static void
test_upsert(void **state)
{
	assert_insert(*dialect_sqlite.writing, 2, 1, CONFLICT_MERGE,
				  "INSERT INTO s.x (k, v) VALUES (?, ?) ON CONFLICT (k) DO UPDATE SET v = excluded.v");
	assert_insert(*dialect_sqlite.writing, 1, 1, CONFLICT_MERGE,
				  "INSERT INTO s.x (k) VALUES (?) ON CONFLICT (k) DO NOTHING");
	assert_insert(*dialect_mysql.writing, 2, 1, CONFLICT_MERGE,
				  "INSERT INTO s.x (k, v) VALUES (?, ?) ON DUPLICATE KEY UPDATE v = VALUES(v)");
	assert_insert(*dialect_mysql.writing, 1, 1, CONFLICT_MERGE,
				  "INSERT INTO s.x (k) VALUES (?) ON DUPLICATE KEY UPDATE k = k");
}

static void
test_merge(void **state)
{
	assert_insert(
		(DialectWriting){ROWS_VALUES, UPSERT_MERGE, .merge_hint = " WITH (HOLDLOCK)", .merge_end = ";"}, 2, 2,
		CONFLICT_MERGE,
		"MERGE INTO s.x WITH (HOLDLOCK) t USING (VALUES (?, ?), (?, ?)) AS s (k, v) ON (t.k = s.k)"
		" WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED THEN INSERT (k, v) VALUES (s.k, s.v);");
	assert_insert(
		(DialectWriting){ROWS_DUAL, UPSERT_MERGE}, 1, 2, CONFLICT_MERGE,
		"MERGE INTO s.x t USING (SELECT ? k FROM dual UNION ALL SELECT ? FROM dual) s ON (t.k = s.k)"
		" WHEN NOT MATCHED THEN INSERT (k) VALUES (s.k)");
	assert_insert((DialectWriting){ROWS_ONE, UPSERT_MERGE}, 1, 1, CONFLICT_MERGE,
				  "MERGE INTO s.x t USING VALUES (?) AS s (k) ON (t.k = s.k)"
				  " WHEN NOT MATCHED THEN INSERT (k) VALUES (s.k)");
}

static void
test_by_key(void **state)
{
	write_update_sql(&sql, shape_of(*dialect_postgres.writing, 2));
	assert_string_equal(sql.data, "UPDATE s.x SET k = $1, v = $2 WHERE k = $3");
	write_delete_sql(&sql, shape_of((DialectWriting){0}, 2));
	assert_string_equal(sql.data, "DELETE FROM s.x WHERE k = ?");
	write_count_sql(&sql, shape_of((DialectWriting){0}, 2));
	assert_string_equal(sql.data, "SELECT count(*) FROM s.x WHERE k = ?");
}

static void
test_limits(void **state)
{
	DialectWriting limited = {ROWS_VALUES, .max_parameters = 1999, .max_rows = 1000};

	assert_int_equal(write_max_rows(shape_of(limited, 1)), 1000);
	assert_int_equal(write_max_rows(shape_of(limited, 2)), 999);
	assert_int_equal(write_max_rows(shape_of(limited, 0)), 1);
	assert_int_equal(write_max_rows(shape_of((DialectWriting){0}, 2)), 1);
	assert_int_equal(write_max_rows(shape_of((DialectWriting){ROWS_VALUES}, 2)), 16383);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_insert), cmocka_unit_test(test_upsert), cmocka_unit_test(test_merge),
		cmocka_unit_test(test_by_key), cmocka_unit_test(test_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
