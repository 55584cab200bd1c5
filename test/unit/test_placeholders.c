/* test_placeholders.c: finding $1, $2 outside strings, quoted names and comments. */
#include "pgstream/core/dialect.h"
#include "pgstream/core/placeholders.h"
#include "unit.h"

static void
test_values_may_repeat_in_any_order(void **state)
{
	Placeholders found;
	CoreError	 error;

	assert_true(placeholders_find("$2+$10=$2", 0, 10, &found, &error));
	assert_string_equal(found.sql, "?+?=?");
	assert_int_equal(found.count, 3);
	assert_memory_equal(found.indexes, ((int[]){1, 9, 1}), sizeof(int[3]));
}

static void
test_each_syntax(void **state)
{
	static const struct
	{
		int			syntax;
		const char *sql;
		const char *expected;
	} cases[] = {
		{0, "'$1''$1?' \"$1\" a$1 /* $1 /* */ $1 --$1\n$1", "'$1''$1?' \"$1\" a$1 /* $1 /* */ ? --$1\n?"},
		{0, "'\\' [$1] # $1 q'[' $1", "'\\' [?] # ? q'[' ?"},
		{SYNTAX_BACKSLASHES, "'\\' $1' '\\\\' $1 '\\", "'\\' $1' '\\\\' ? '\\"},
		{SYNTAX_BACKTICKS, "`$1``'` $1", "`$1``'` ?"},
		{SYNTAX_BRACKETS, "[a]]$1] $1", "[a]]$1] ?"},
		{SYNTAX_HASH_COMMENTS, "1--$1 -- $1\n# $1\n$1 --", "1--? -- $1\n# $1\n? --"},
		{SYNTAX_NESTED_COMMENTS, "/* /* */ $1 */ $1 /*", "/* /* */ $1 */ ? /*"},
		{SYNTAX_Q_STRINGS, "q'[' $1]' NQ'!' $1!' $1 q'", "q'[' $1]' NQ'!' $1!' ? q'"},
		{SYNTAX_DOLLAR_STRINGS, "$$ $1 $$ $a$ $$ $1 $a$ E'\\' $1' $1 $",
		 "$$ $1 $$ $a$ $$ $1 $a$ E'\\' $1' ? $"},
	};

	for (int i = 0; i < CORE_LENGTH(cases); i++)
	{
		Placeholders found;
		CoreError	 error;

		assert_true(placeholders_find(cases[i].sql, cases[i].syntax, 1, &found, &error));
		assert_string_equal(found.sql, cases[i].expected);
	}
}

static void
test_refusals(void **state)
{
	static const char *const cases[][2] = {
		{"$0", "42P02"}, {"$2", "42P02"}, {"$99999999999999999999999", "42P02"}, {"a = ?", "42601"}};

	for (int i = 0; i < CORE_LENGTH(cases); i++)
	{
		Placeholders found;
		CoreError	 error;

		assert_false(placeholders_find(cases[i][0], 0, 1, &found, &error));
		assert_string_equal(error.sqlstate, cases[i][1]);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_values_may_repeat_in_any_order),
		cmocka_unit_test(test_each_syntax),
		cmocka_unit_test(test_refusals),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
