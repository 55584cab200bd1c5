/*
 * pushdown.h: which parts of a query a dialect can take over from a scan.
 *
 * A member left zero promises nothing, and that work stays local.
 */
#ifndef PGSTREAM_CORE_PUSHDOWN_H
#define PGSTREAM_CORE_PUSHDOWN_H

#include "pgstream/core/dialect.h"

#define CLASS_BIT(type_class) (1U << (type_class))

/* The columns that each row of Pushdown.shape_sql starts with. */
typedef enum ShapeColumn
{
	SHAPE_NAME,
	SHAPE_ENCODING /* of a text column, as PostgreSQL names it; NULL if in doubt */
} ShapeColumn;

typedef struct Pushdown
{
	/* It has PostgreSQL's own types, operators and cursors, so the members down to "sum_as" are not used. */
	bool native;

	/*
	 * The classes whose stored values compare and sort as the values read from
	 * them do here: of integer, decimal, date, timestamp and timestamptz.
	 * CLASS_TEXT says only that "=" finds at least the identical strings.
	 */
	unsigned comparable;

	/*
	 * Write a value to compare "column" with.  It is a plain number of at most
	 * 38 digits, "YYYY-MM-DD[ HH:MM:SS.FFFFFF]" in the years 1 to 9999 (UTC for
	 * timestamptz), or a string.  False if the comparison would not be exact.
	 * If NULL, only numbers and strings are written, in the standard way.
	 */
	bool (*constant)(Text *sql, const RemoteColumn *column, const char *value);

	const char *count;	/* the function that counts in 64 bits */
	const char *sum_as; /* a type to cast integers to, so that sum() is exact; "" if it is anyway */

	/* Clauses that end a query.  The last two follow one of the first two. */
	const char *for_update;
	const char *for_share;
	const char *nowait;
	const char *skip_locked;
	bool		locks_by_hint; /* those four are table hints instead, and follow the table's name */

	/*
	 * A cheap query with a row for each column, whose answer changes whenever
	 * the table's types, collations or keys do.  Without it, each statement
	 * describes the table afresh.
	 */
	void (*shape_sql)(Text *sql, const RemoteTable *table);

	/*
	 * Set if the driver holds a whole result in memory, so that scans must go
	 * in pages; the dialect must then have LIMIT and OFFSET.  They write a
	 * hash of a row that is not negative, and the bytes in one value, 0 for NULL.
	 * The last writes a short sort key that only identical values share.
	 */
	void (*row_hash)(Text *sql, const RemoteTable *table);
	void (*value_bytes)(Text *sql, const char *expression);
	void (*value_digest)(Text *sql, const char *expression);
} Pushdown;

/* What locks the rows that are read from "table", or NULL if nothing can.  "wait" is NULL or one of the pushdown's. */
extern char *pushdown_lock(const Pushdown *pushdown, const RemoteTable *table, bool shared, const char *wait);

#endif
