/* test_rows.c: rows in binary COPY's layout, whole and damaged. */
#include "pgstream/core/rows.h"
#include "unit.h"

static Rows
one_row(void)
{
	Rows rows = {0};

	rows_begin_row(&rows, 3);
	rows_add_field(&rows, "-7", 2);
	rows_add_field(&rows, NULL, 0);
	rows_add_field(&rows, "", 0);
	return rows;
}

static void
test_layout(void **state)
{
	static const char bytes[] = "\0\3\0\0\0\2-7\377\377\377\377\0\0\0\0";
	Rows			  rows = one_row();
	WireValue		  values[3];
	size_t			  offset = 0;

	assert_int_equal(rows.bytes.length, sizeof(bytes) - 1);
	assert_memory_equal(rows.bytes.data, bytes, sizeof(bytes));
	assert_true(rows_split(&rows, &offset, 3, values));
	assert_int_equal(offset, rows.bytes.length);
	assert_int_equal(values[0].length, 2);
	assert_null(values[1].data);
	assert_non_null(values[2].data);
	assert_false(rows_split(&rows, &offset, 3, values));
	core_free(rows.bytes.data);
}

static void
test_damage(void **state)
{
	static const uint32_t lengths[] = {11, INT32_MAX, UINT32_MAX - 1};
	Rows				  rows = one_row();
	Rows				  cut = rows;
	WireValue			  values[3];
	size_t				  offset = 0;

	assert_false(rows_split(&rows, &offset, 2, values));
	while (cut.bytes.length-- > 0)
		assert_false(rows_split(&cut, &offset, 3, values));
	for (int i = 0; i < CORE_LENGTH(lengths); i++)
	{
		wire_put(rows.bytes.data + rows.bytes.length - 4, 4, lengths[i]);
		assert_false(rows_split(&rows, &offset, 3, values));
	}
	assert_int_equal(offset, 0);
	core_free(rows.bytes.data);
}

static void
test_as_text(void **state)
{
	Rows	 rows = one_row();
	TextRows text;

	rows_begin_row(&rows, 3);
	rows_add_field(&rows, "true", 4);
	rows_add_field(&rows, "1", 1);
	rows_add_field(&rows, "f", 1);
	assert_true(rows_to_text(&rows, &text));
	assert_int_equal(text.nrows, 2);
	assert_int_equal(text_rows_int(&text, 0, 0), -7);
	assert_int_equal(text_rows_int(&text, 0, 1), 0);
	assert_string_equal(text_rows_get(&text, 0, 2), "");
	assert_null(text_rows_get(&text, 0, 3));
	assert_true(text_rows_bool(&text, 1, 0) && text_rows_bool(&text, 1, 1));
	assert_false(text_rows_bool(&text, 1, 2) || text_rows_bool(&text, 0, 1));

	rows.count++;
	assert_false(rows_to_text(&rows, &text));
	assert_true(rows_to_text(&(Rows){0}, &text));
	assert_int_equal(text.nrows, 0);
	core_free(rows.bytes.data);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_layout),
		cmocka_unit_test(test_damage),
		cmocka_unit_test(test_as_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
