/* test_quoting.c: names and values in each dialect's SQL, whatever the source's settings for escapes. */
#include "pgstream/core/dialect.h"
#include "unit.h"

static Text sql;

static void
assert_wrote(const char *expected)
{
	sql.length = 0;
	assert_string_equal(sql.data, expected);
}

static void
test_names(void **state)
{
	RemoteTable table = {.schema = "My.Schema", .name = "a\"b`c\\"};

	dialect_quote_table(&dialect_postgres, &sql, &table);
	assert_wrote("\"My.Schema\".\"a\"\"b`c\\\"");
	dialect_quote_table(&dialect_mysql, &sql, &table);
	assert_wrote("`My.Schema`.`a\"b``c\\`");
}

static void
test_strings(void **state)
{
	static const char *const cases[][3] = {
		{"", "''", "''"},
		{"plain 1", "'plain 1'", "'plain 1'"},
		{"it's", "'it''s'", "concat('it', _utf8mb4 X'27', 's')"},
		{"\\'", "E'\\\\'''", "concat('', _utf8mb4 X'5c', '', _utf8mb4 X'27', '')"},
		{"\xc3\xa9?\n", "'\xc3\xa9?\n'", "concat('\xc3\xa9', _utf8mb4 X'3f', '', _utf8mb4 X'0a', '')"},
	};

	for (int i = 0; i < CORE_LENGTH(cases); i++)
	{
		dialect_postgres.quote_string(&sql, cases[i][0]);
		assert_wrote(cases[i][1]);
		dialect_mysql.quote_string(&sql, cases[i][0]);
		assert_wrote(cases[i][2]);
	}
}

static void
test_keys(void **state)
{
	dialect_postgres.key_constant(&sql, KEY_NUMBER, key_from_int(-5));
	assert_wrote("-5");
	dialect_postgres.key_constant(&sql, KEY_DATE, key_from_int(INT64_MAX));
	assert_wrote("'infinity'::date");
	dialect_postgres.key_constant(&sql, KEY_TIMESTAMPTZ, key_from_int(1));
	assert_wrote("'2000-01-01 00:00:00.000001+00'::timestamptz");
	dialect_mysql.key_constant(&sql, KEY_TIMESTAMPTZ, key_from_int(1));
	assert_wrote("'2000-01-01 00:00:00.000001'");
}

/* A mark's identity can be typed in by a user, so it is a number only if it reads as one. */
static void
test_identities(void **state)
{
	RemoteColumn number = {.type_class = CLASS_DECIMAL};

	dialect_mysql.order_constant(&sql, &number, "18446744073709551615");
	assert_wrote("18446744073709551615");
	dialect_mysql.order_constant(&sql, &number, "1 OR 1");
	assert_wrote("'1 OR 1'");
	dialect_postgres.order_constant(&sql, &number, "1'");
	assert_wrote("'1'''");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_names),
		cmocka_unit_test(test_strings),
		cmocka_unit_test(test_keys),
		cmocka_unit_test(test_identities),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
