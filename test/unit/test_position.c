/* test_position.c: the sets of keys and rows that are remembered above a mark. */
#include "pgstream/core/position.h"
#include "unit.h"

#define ROOMY 100000

static void
assert_position(const Position *position, const char *expected)
{
	Text text = {0};

	position_print(&text, position, false);
	assert_string_equal(text.data, expected);
	core_free(text.data);
}

static bool
add(Position *position, int64_t key, int limit)
{
	return position_add_key(position, key_from_int(key), limit);
}

static bool
has(Position *position, int64_t key, uint64_t identity, uint64_t content)
{
	return position_has(position, &(RowVersion){key_from_int(key), identity, content});
}

static void
settle(Position *position, Bound bound)
{
	mark_set(&position->mark, bound, 0, NULL);
	position_prune(position);
}

static void
test_neighbors_join_even_when_full(void **state)
{
	Position position = {0};

	assert_true(add(&position, 1, 2) && add(&position, 5, 2));
	assert_false(add(&position, 3, 2));
	assert_true(add(&position, 2, 2) && add(&position, 4, 2));
	assert_position(&position, "first +1..2,4..5");
	assert_true(add(&position, 3, 2));
	assert_position(&position, "first +1..5");
	assert_bound_equal(position_highest(&position), after(5));
	core_free(position.ranges);
}

static void
test_strides(void **state)
{
	Position position = {0};

	for (int key = 10; key <= 1000; key += 10)
		assert_true(add(&position, key, ROOMY));
	assert_position(&position, "first +10..1000/10");
	assert_false(add(&position, 505, 2));
	assert_true(add(&position, 505, 3));
	assert_position(&position, "first +10..500/10,505,510..1000/10");
	settle(&position, (Bound){SIDE_BEFORE, key_from_int(600)});
	assert_position(&position, "before 600 +600..1000/10");
	settle(&position, after(995));
	assert_position(&position, "995 +1000");
	core_free(position.ranges);
}

static void
test_a_stride_never_outgrows_its_arithmetic(void **state)
{
	const int64_t step = INT64_MAX / 70;
	Position	  position = {0};

	for (int i = -69; i < 70; i++)
		assert_true(add(&position, i * step, ROOMY));
	for (int i = -69; i < 70; i++)
		assert_true(has(&position, i * step, 0, 0) && !has(&position, i * step + 1, 0, 0));
	core_free(position.ranges);
}

static void
test_ranges_match_a_plain_set(void **state)
{
	for (uint64_t run = 0; run < 200; run++)
	{
		uint64_t seed = run;
		Position position = {0};
		bool	 known[1000] = {0};
		int64_t	 base = RANDOM_OF(&seed, -500, KEY_BASE - 500, INT64_MIN, INT64_MAX - 1000);
		int		 step = 1 + random_below(&seed, 5);
		int		 limit = (int) RANDOM_OF(&seed, 5, 70, ROOMY);
		int		 mark = random_below(&seed, 1000);

		for (int i = 0; i < 400; i++)
		{
			int key = i < 150 && !one_in(&seed, 100) ? 100 + i * step : random_below(&seed, 1000);

			known[key] = known[key] || add(&position, base + key, limit);
			assert_true(position.nranges <= limit);
		}
		for (int key = 0; key < 1000; key++)
			assert_int_equal(has(&position, base + key, 0, 0), known[key]);
		settle(&position, after(base + mark));
		for (int key = 0; key < 1000; key++)
			assert_int_equal(has(&position, base + key, 0, 0), known[key] || key <= mark);
		core_free(position.ranges);
	}
}

static void
test_rows(void **state)
{
	Position position = {0};

	assert_true(position_add_row(&position, &(RowVersion){key_from_int(7), 2, 11}, 2));
	assert_true(position_add_row(&position, &(RowVersion){key_from_int(8), 1, CONTENT_UNKNOWN}, 2));
	assert_false(position_add_row(&position, &(RowVersion){key_from_int(7), 3, 11}, 2));
	assert_true(has(&position, 7, 2, 11));
	assert_false(has(&position, 7, 2, 13) || has(&position, 7, 3, 11) || has(&position, 6, 2, 11));

	/* A new version takes the old one's room. */
	assert_true(position_add_row(&position, &(RowVersion){key_from_int(7), 2, 13}, 2));
	assert_true(has(&position, 7, 2, 13));

	assert_true(has(&position, 8, 1, 21));
	assert_false(has(&position, 8, 1, 23));

	settle(&position, (Bound){SIDE_WITHIN, key_from_int(8)});
	assert_int_equal(position.nrows, 1);
	assert_true(has(&position, 7, 9, 9));
	assert_false(has(&position, 8, 9, 9));
	core_free(position.rows);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_neighbors_join_even_when_full),
		cmocka_unit_test(test_strides),
		cmocka_unit_test(test_a_stride_never_outgrows_its_arithmetic),
		cmocka_unit_test(test_ranges_match_a_plain_set),
		cmocka_unit_test(test_rows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
