/* test_calendar.c: calendar fields and microseconds, checked against the C library. */
#include <time.h>

#include "pgstream/core/calendar.h"
#include "unit.h"

/* PostgreSQL's MIN_TIMESTAMP and END_TIMESTAMP. */
#define FIRST_MICROS INT64_C(-211813488000000000)
#define END_MICROS INT64_C(9223371331200000000)
#define UNIX_2000 946684800

static void
check_instant(int64_t micros)
{
	CalendarTime time = calendar_from_micros(micros);
	time_t		 seconds = (micros - time.micro) / MICROS_PER_SECOND + UNIX_2000;
	struct tm	 tm;
	int64_t		 back = 0;

	assert_non_null(gmtime_r(&seconds, &tm));
	assert_int_equal(time.year, tm.tm_year + 1900);
	assert_int_equal(time.month, tm.tm_mon + 1);
	assert_int_equal(time.day, tm.tm_mday);
	assert_int_equal(time.hour * 3600 + time.minute * 60 + time.second,
					 tm.tm_hour * 3600 + tm.tm_min * 60 + tm.tm_sec);
	assert_true(calendar_to_micros(&time, &back));
	assert_int_equal(back, micros);
}

static void
test_every_day_of_a_cycle(void **state)
{
	for (int64_t day = -74000; day < 74000; day++)
		check_instant(day * MICROS_PER_DAY - (day & 1));
}

static void
test_the_whole_range(void **state)
{
	uint64_t seed = 1;

	check_instant(FIRST_MICROS);
	check_instant(END_MICROS - 1);
	for (int i = 0; i < 20000; i++)
	{
		check_instant((int64_t) (random_bits(&seed) % END_MICROS));
		check_instant(-(int64_t) (random_bits(&seed) % -FIRST_MICROS));
	}
}

static void
test_times_that_do_not_exist(void **state)
{
	static const CalendarTime times[] = {
		{1900, 2, 29},
		{2024, 4, 31},
		{2024, 0, 1},
		{2024, 13, 1},
		{2024, 1, 0},
		{2024, 1, 1, 24},
		{2024, 1, 1, 0, 60},
		{2024, 1, 1, 0, 0, 60},
		{2024, 1, 1, 0, 0, 0, 1000000},
		{294277, 1, 1},
		{-4713, 11, 23, 23, 59, 59, 999999},
	};
	int64_t micros;

	for (int i = 0; i < CORE_LENGTH(times); i++)
		assert_false(calendar_to_micros(&times[i], &micros));
}

static void
test_floor(void **state)
{
	assert_int_equal(calendar_floor(19, 10), 10);
	assert_int_equal(calendar_floor(-10, 10), -10);
	assert_int_equal(calendar_floor(-1, MICROS_PER_DAY), -MICROS_PER_DAY);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_day_of_a_cycle),
		cmocka_unit_test(test_the_whole_range),
		cmocka_unit_test(test_times_that_do_not_exist),
		cmocka_unit_test(test_floor),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
