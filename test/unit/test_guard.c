/* test_guard.c: each way in which a source goes backwards, and changes that only look like one. */
#include "pgstream/core/guard.h"
#include "unit.h"

static Guard	   guard;
static Position	   position;
static Observation source;

/* Poll a table whose keys are those given, in ascending order. */
#define poll_keys(...) check((const int[]){__VA_ARGS__, 0})
#define poll_empty() check((const int[]){0})

static const char *
check(const int *keys)
{
	source.newest = source.reached = source.in_dip = (Bound){0};
	for (; *keys != 0; keys++)
	{
		source.newest = after(*keys);
		if (bound_compare(source.newest, bound_min(source.counter, source.clock)) <= 0)
			source.reached = source.newest;
		if (bound_compare(source.newest, guard.dip_high) <= 0)
			source.in_dip = source.newest;
	}
	return guard_check(&guard, &position, &source);
}

static void
assert_alarm(const char *alarm, const char *part)
{
	if (alarm == NULL || strstr(alarm, part) == NULL)
		fail_msg("expected \"%s\", and got \"%s\"", part, alarm ? alarm : "no alarm");
}

/* Every case starts with keys seen and settled up to 100, and neither a counter nor a clock. */
static int
set_up(void **state)
{
	guard = (Guard){0};
	position = (Position){.mark.bound = after(100)};
	source = (Observation){.storage = {1, 2, 3, 0}, .counter.side = SIDE_END, .clock.side = SIDE_END};
	return poll_keys(50, 100) != NULL;
}

static void
test_counter_goes_back(void **state)
{
	source.counter = after(100);
	assert_null(poll_keys(100, 999999));
	assert_null(poll_keys(100));
	source.counter = after(99);
	assert_alarm(poll_keys(100), "stands at 99, but had reached 100");
	assert_alarm(poll_keys(100), "counter");
}

static void
test_clock_goes_back(void **state)
{
	source.clock = after(120);
	assert_null(poll_keys(120));
	source.clock = after(100);
	assert_null(poll_keys(120));
	source.clock = after(99);
	assert_alarm(poll_keys(120), "clock reads 99");
}

static void
test_truncated_restarted_and_refilled(void **state)
{
	source.storage.counter_file = 4;
	assert_null(poll_keys(100));
	source.storage = (Storage){1, 2, 13, 14};
	assert_alarm(poll_keys(150), "sequence restarted");
}

static void
test_restored_from_an_older_dump(void **state)
{
	source.storage = (Storage){1, 12, 13, 0};
	assert_alarm(poll_keys(50), "replaced");
	source.clock = after(200);
	assert_alarm(poll_keys(50), "replaced");
}

static void
test_keys_are_used_again(void **state)
{
	assert_null(poll_keys(50));
	assert_alarm(poll_keys(50, 51, 150), "Key 51 has appeared");
}

static void
test_unsettled_keys_are_used_again_after_truncate(void **state)
{
	position.mark.bound = (Bound){0};
	source.storage.table_file++;
	assert_null(poll_empty());
	assert_alarm(poll_keys(1), "Key 1 has appeared");
}

static void
test_deletes_are_harmless(void **state)
{
	assert_null(poll_keys(50));
	assert_null(poll_empty());
	assert_null(poll_keys(101));
	assert_int_equal(guard.dip_high.side, SIDE_START);
}

static void
test_a_late_row_is_harmless(void **state)
{
	assert_null(poll_keys(100, 120));
	assert_null(poll_keys(100));
	assert_null(poll_keys(100, 110));
}

static void
test_new_files_are_harmless(void **state)
{
	/* VACUUM FULL; ALTER SEQUENCE; a wider column; a restore.  Then TRUNCATE. */
	static const Storage steps[] = {{1, 2, 5, 4}, {1, 2, 5, 6}, {7, 2, 8, 9}, {7, 10, 11, 12}};

	for (int i = 0; i < CORE_LENGTH(steps); i++)
	{
		source.storage = steps[i];
		assert_null(poll_keys(100));
	}
	source.storage.table_file++;
	assert_null(poll_empty());
	assert_null(poll_keys(101));
}

static void
test_a_rewrite_after_deletes_is_harmless(void **state)
{
	assert_null(poll_keys(50));
	source.storage.table_file++;
	assert_null(poll_keys(50));
	source.storage.table_file++;
	assert_alarm(poll_keys(40), "replaced");
}

static void
test_truncate_within_a_tick_is_harmless(void **state)
{
	source.clock = after(101);
	position.mark.bound = (Bound){SIDE_BEFORE, key_from_int(101)};
	assert_null(poll_keys(100, 101));
	source.storage.table_file++;
	assert_null(poll_empty());
	assert_null(poll_keys(101));
}

static void
test_a_start_beyond_the_source_is_harmless(void **state)
{
	position.mark.bound = after(5000);
	assert_null(poll_keys(100));
	assert_null(poll_keys(100, 101));
}

static void
test_text(void **state)
{
	Text		text = {0};
	const char *cursor;

	assert_null(poll_keys(50));
	guard_print(&text, KEY_NUMBER, &guard);
	guard = (Guard){0};
	cursor = text.data;
	assert_true(guard_scan(&cursor, KEY_NUMBER, &guard));
	assert_string_equal(cursor, "");
	assert_memory_equal(&guard.storage, &source.storage, sizeof(Storage));
	assert_bound_equal(guard.high, after(100));
	assert_bound_equal(guard.dip_low, after(50));
	assert_bound_equal(guard.dip_high, after(100));

	for (size_t length = text.length - strlen("100"); length > 0; length--)
	{
		text.data[length] = '\0';
		cursor = text.data;
		assert_false(guard_scan(&cursor, KEY_NUMBER, &guard));
	}
	core_free(text.data);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(test_counter_goes_back, set_up),
		cmocka_unit_test_setup(test_clock_goes_back, set_up),
		cmocka_unit_test_setup(test_truncated_restarted_and_refilled, set_up),
		cmocka_unit_test_setup(test_restored_from_an_older_dump, set_up),
		cmocka_unit_test_setup(test_keys_are_used_again, set_up),
		cmocka_unit_test_setup(test_unsettled_keys_are_used_again_after_truncate, set_up),
		cmocka_unit_test_setup(test_deletes_are_harmless, set_up),
		cmocka_unit_test_setup(test_a_late_row_is_harmless, set_up),
		cmocka_unit_test_setup(test_new_files_are_harmless, set_up),
		cmocka_unit_test_setup(test_a_rewrite_after_deletes_is_harmless, set_up),
		cmocka_unit_test_setup(test_truncate_within_a_tick_is_harmless, set_up),
		cmocka_unit_test_setup(test_a_start_beyond_the_source_is_harmless, set_up),
		cmocka_unit_test_setup(test_text, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
