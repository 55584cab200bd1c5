/*
 * guard.h: noticing that a source has gone backwards.
 *
 * A tail never looks below its mark, so rows written there after a TRUNCATE or
 * a restore would be lost in silence.  A guard keeps, with the position, enough
 * about the source to tell.  Deleting rows, even all of them, is no alarm.
 */
#ifndef PGSTREAM_CORE_GUARD_H
#define PGSTREAM_CORE_GUARD_H

#include "pgstream/core/position.h"

/* Each is 0 where the source cannot say. */
typedef struct Storage
{
	uint64_t shape;
	uint64_t table_id;
	uint64_t table_file;
	uint64_t counter_file;
} Storage;

/* Starts as {0}.  A bound is SIDE_START for none. */
typedef struct Guard
{
	Storage storage;
	Bound	high; /* the highest key seen that the source had really reached */

	/* While the newest rows are deleted: no key may appear between these two. */
	Bound dip_low;
	Bound dip_high;
} Guard;

/* One poll's look at the source. */
typedef struct Observation
{
	Storage storage;
	Bound	counter; /* the last key drawn, or SIDE_END if unknown */
	Bound	clock;	 /* SIDE_END unless the key is a time */
	Bound	newest;	 /* the highest key in the table */
	Bound	reached; /* the highest that is not above the counter or the clock */
	Bound	in_dip;	 /* the highest that is not above dip_high */
} Observation;

/* Returns a sentence that says how the source went backwards, or else NULL after taking note of it. */
extern const char *guard_check(Guard *guard, const Position *position, const Observation *seen);

extern void guard_print(Text *out, KeyType type, const Guard *guard);
extern bool guard_scan(const char **cursor, KeyType type, Guard *guard);

#endif
