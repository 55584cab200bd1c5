/*
 * position.h: how far one column has been tailed.
 *
 * No row at or below the mark can still appear, and all that did have been
 * passed.  Rows passed above it are remembered: unique whole keys as ranges,
 * any others one by one.
 */
#ifndef PGSTREAM_CORE_POSITION_H
#define PGSTREAM_CORE_POSITION_H

#include "pgstream/core/fence.h"

/* The number stored beside a position's text.  Every earlier format must stay readable. */
#define POSITION_FORMAT 1

#define MARK_MAX_IDENTITY 32

typedef struct Mark
{
	Bound bound;

	/* With SIDE_WITHIN: the tie-breaking columns of the last row passed, as text. */
	int	  nidentity;
	char *identity[MARK_MAX_IDENTITY];
} Mark;

/* The keys first, first + step, ... last. */
typedef struct KeyRange
{
	Key		first;
	Key		last;
	int64_t step;
} KeyRange;

/* Matches any content, and takes on the first that it meets. */
#define CONTENT_UNKNOWN 0

typedef struct RowVersion
{
	Key		 key;
	uint64_t identity; /* hashes */
	uint64_t content;
} RowVersion;

/* Starts as {0}, plus its type.  Both arrays are sorted, and lie above the mark. */
typedef struct Position
{
	KeyType		type;
	Mark		mark;
	int			nranges;
	KeyRange   *ranges;
	int			nrows;
	RowVersion *rows;
	int			range_capacity;
	int			row_capacity;
} Position;

/* Copies "identity". */
extern void mark_set(Mark *mark, Bound bound, int nidentity, char *const *identity);

/* The index of the first range that does not end below "key". */
extern int position_find_range(const Position *position, Key key);

/* Is this version at or below the mark, or remembered?  For a mark within its key, only the latter counts. */
extern bool position_has(Position *position, const RowVersion *row);

/*
 * Remember what position_has does not know.  False, with nothing changed, if
 * that would take more than "limit" entries.
 */
extern bool position_add_key(Position *position, Key key, int limit);
extern bool position_add_row(Position *position, const RowVersion *row, int limit);

/* Room for one more at the end; for readers of text. */
extern KeyRange	  *position_append_range(Position *position);
extern RowVersion *position_append_row(Position *position);

/* Forget what the mark has passed. */
extern void position_prune(Position *position);

/* Just after the highest key passed. */
extern Bound position_highest(const Position *position);

/* The text form, which docs/tailing.md describes.  A bare key is a position too. */
extern void position_print(Text *out, const Position *position, bool mark_only);

/* Read one position into an empty one, and move past it. */
extern bool position_scan(const char **cursor, Position *position);

extern void bound_print(Text *out, KeyType type, Bound bound);
extern bool bound_scan(const char **cursor, KeyType type, Bound *bound);

#endif
