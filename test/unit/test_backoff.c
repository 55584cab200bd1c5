/* test_backoff.c: pauses between attempts. */
#include "pgstream/core/backoff.h"
#include "unit.h"

static void
test_doubles_up_to_the_most(void **state)
{
	assert_int_equal(backoff_pause(100, 1000, 0, 0), 100);
	assert_int_equal(backoff_pause(100, 1000, 3, 0), 800);
	assert_int_equal(backoff_pause(100, 1000, 4, 0), 1000);
	assert_int_equal(backoff_pause(100, 1000, INT64_MAX, 0), 1000);
}

static void
test_jitter_takes_off_up_to_a_quarter(void **state)
{
	assert_int_equal(backoff_pause(100, 1000, 9, 0.5), 875);
	assert_int_equal(backoff_pause(100, 1000, 9, 0.9999), 751);
	assert_int_equal(backoff_pause(100, 1000, 0, 0.9999), 100);
}

static void
test_odd_limits(void **state)
{
	assert_int_equal(backoff_pause(0, 1000, 3, 0), 8);
	assert_int_equal(backoff_pause(0, 0, 3, 0.5), 0);
	assert_int_equal(backoff_pause(500, 100, 3, 0), 100);
	assert_true(backoff_pause(1, INT64_MAX, INT64_MAX, 0.5) > 0);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_doubles_up_to_the_most),
		cmocka_unit_test(test_jitter_takes_off_up_to_a_quarter),
		cmocka_unit_test(test_odd_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
