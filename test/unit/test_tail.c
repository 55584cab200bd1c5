/* test_tail.c: reads leave out what is remembered.  The simulation checks what they deliver, not what they cost. */
#include "pgstream/core/tail.h"
#include "unit.h"

static Tail		tail;
static TailRead next;

static void
resume(const char *position, int64_t limit, int64_t top)
{
	core_free(tail.tracks[0].position.ranges);
	tail = (Tail){.ntracks = 1, .tracks[0].ranges = true, .remember_limit = 100};
	assert_true(tail_parse(&tail, position));
	tail.tracks[0].fence.limit = after(limit);
	tail_begin_sweep(&tail, 0, after(top));
}

static void
assert_reads(bool settling, int64_t from, int64_t to, int nkeys)
{
	assert_true(tail_next_read(&tail, &next));
	assert_int_equal(next.settling, settling);
	assert_bound_equal(next.from->bound, after(from));
	assert_bound_equal(next.to, after(to));
	assert_int_equal(next.nkeys, nkeys);
}

static void
test_a_range_with_no_gap_settles_unread(void **state)
{
	resume("0 +1..1000", 600, 1000);
	assert_false(tail_next_read(&tail, &next));
	assert_bound_equal(tail.tracks[0].position.mark.bound, after(600));
}

static void
test_few_missing_keys_are_listed(void **state)
{
	resume("0 +1..9,12..99,101..1000", 1000, 1000);
	assert_reads(true, 0, 1000, 3);
	assert_int_equal(key_compare(next.keys[2], key_from_int(100)), 0);
}

static void
test_a_read_stops_below_a_large_range(void **state)
{
	resume("0 +500..510,1000..9000", 9000, 9000);
	assert_reads(true, 0, 999, 0);
}

static void
test_only_a_hasty_sweep_trusts_a_stride(void **state)
{
	resume("0 +1..9001/10", 0, 9500);
	assert_reads(false, 9001, 9500, 0);
	resume("0 +1..9001/10", 0, 9500);
	tail.thorough = true;
	assert_reads(false, 0, 9500, 0);
	resume("0 +1..9001/10", 9001, 9500);
	assert_reads(true, 0, 9001, 0);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_range_with_no_gap_settles_unread),
		cmocka_unit_test(test_few_missing_keys_are_listed),
		cmocka_unit_test(test_a_read_stops_below_a_large_range),
		cmocka_unit_test(test_only_a_hasty_sweep_trusts_a_stride),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
