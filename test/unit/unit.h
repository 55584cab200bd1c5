/* unit.h: cmocka with the headers that it needs first, and seeded random numbers. */
#ifndef PGSTREAM_TEST_UNIT_H
#define PGSTREAM_TEST_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "pgstream/core/alloc.h"
#include "pgstream/core/fence.h"

static inline uint64_t
scramble(uint64_t value)
{
	value = (value ^ value >> 32) * UINT64_C(0xd6e8feb86659fd93);
	value = (value ^ value >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return value ^ value >> 32;
}

static inline uint64_t
random_bits(uint64_t *seed)
{
	return scramble(*seed += UINT64_C(0x9e3779b97f4a7c15));
}

/* From 0 to "count" - 1. */
static inline int
random_below(uint64_t *seed, int64_t count)
{
	return (int) (random_bits(seed) % (uint64_t) count);
}

static inline bool
one_in(uint64_t *seed, int count)
{
	return random_below(seed, count) == 0;
}

#define RANDOM_OF(seed, ...) \
	((const int64_t[]){__VA_ARGS__}[random_below(seed, CORE_LENGTH(((const int64_t[]){__VA_ARGS__})))])

static inline Bound
after(int64_t key)
{
	return (Bound){SIDE_AFTER, key_from_int(key)};
}

#define assert_bound_equal(a, b) assert_int_equal(bound_compare(a, b), 0)

#endif
