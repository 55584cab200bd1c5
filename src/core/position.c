/* position.c: the sets of keys and rows that are remembered above a mark.  Both are exact. */
#include "pgstream/core/position.h"

#include <string.h>

#include "pgstream/core/alloc.h"

/*
 * This many evenly spaced keys become one range.  Sweeps do not look between
 * such keys, so a few that line up by chance should stay apart.
 */
#define STRIDE_RUN 64

void
mark_set(Mark *mark, Bound bound, int nidentity, char *const *identity)
{
	for (int i = 0; i < mark->nidentity; i++)
		core_free(mark->identity[i]);
	mark->bound = bound;
	mark->nidentity = nidentity;
	for (int i = 0; i < nidentity; i++)
		mark->identity[i] = str_copy(identity[i]);
}

/* Open a slot at "at" in an array, growing it if need be. */
static void *
insert_slot(void *array, size_t size, int *count, int *capacity, int at)
{
	if (*count == *capacity)
	{
		*capacity = *capacity * 2 + 16;
		array = core_realloc(array, size * (size_t) *capacity);
	}
	memmove((char *) array + size * (size_t) (at + 1), (char *) array + size * (size_t) at,
			size * (size_t) (*count - at));
	(*count)++;
	return array;
}

static KeyRange *
insert_range(Position *position, int at)
{
	position->ranges =
		insert_slot(position->ranges, sizeof(KeyRange), &position->nranges, &position->range_capacity, at);
	return &position->ranges[at];
}

static RowVersion *
insert_row(Position *position, int at)
{
	position->rows =
		insert_slot(position->rows, sizeof(RowVersion), &position->nrows, &position->row_capacity, at);
	return &position->rows[at];
}

KeyRange *
position_append_range(Position *position)
{
	return insert_range(position, position->nranges);
}

RowVersion *
position_append_row(Position *position)
{
	return insert_row(position, position->nrows);
}

static void
remove_ranges(Position *position, int at, int count)
{
	position->nranges -= count;
	if (count > 0)
		memmove(&position->ranges[at], &position->ranges[at + count],
				sizeof(KeyRange) * (size_t) (position->nranges - at));
}

int
position_find_range(const Position *position, Key key)
{
	int low = 0;
	int high = position->nranges;

	if (high == 0 || key_compare(position->ranges[high - 1].last, key) < 0)
		return high;
	while (low < high)
	{
		int middle = (low + high) / 2;

		if (key_compare(position->ranges[middle].last, key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The entry for this key and identity, or NULL; "*at" is where it belongs. */
static RowVersion *
find_row(const Position *position, const RowVersion *row, int *at)
{
	int high = position->nrows;

	*at = 0;
	while (*at < high)
	{
		int			middle = (*at + high) / 2;
		RowVersion *entry = &position->rows[middle];
		int			order = key_compare(entry->key, row->key);

		if (order == 0 && entry->identity == row->identity)
			return entry;
		if (order < 0 || (order == 0 && entry->identity < row->identity))
			*at = middle + 1;
		else
			high = middle;
	}
	return NULL;
}

static bool
is_settled(const Position *position, Key key)
{
	return bound_compare((Bound){SIDE_AFTER, key}, position->mark.bound) <= 0;
}

bool
position_has(Position *position, const RowVersion *row)
{
	int			at = position_find_range(position, row->key);
	RowVersion *entry;

	if (at < position->nranges && row->key.fraction == 0)
	{
		const KeyRange *range = &position->ranges[at];

		if (key_compare(range->first, row->key) <= 0 &&
			key_distance(range->first, row->key) % range->step == 0)
			return true;
	}

	entry = find_row(position, row, &at);
	if (entry != NULL && entry->content == CONTENT_UNKNOWN)
		entry->content = row->content;
	return (entry != NULL && entry->content == row->content) || is_settled(position, row->key);
}

/* Are "from" and "to" one step apart, and would a range from "first" to "last" have a length that fits? */
static bool
can_join(Key first, Key from, Key to, Key last, int64_t step)
{
	return key_distance(from, to) == step && key_distance(first, last) < INT64_MAX;
}

static bool
is_single(const KeyRange *range)
{
	return key_compare(range->first, range->last) == 0;
}

/* If the single key at "at" ends a run of evenly spaced ones, make them one range. */
static void
gather_stride(Position *position, int at)
{
	KeyRange *ranges = position->ranges;
	int		  start = at - STRIDE_RUN + 1;
	int64_t	  step;

	if (start < 0)
		return;
	step = key_distance(ranges[at - 1].first, ranges[at].first);
	for (int i = at - 1; i >= start; i--)
	{
		if (!is_single(&ranges[i]) ||
			!can_join(ranges[i].first, ranges[i].first, ranges[i + 1].first, ranges[at].first, step))
			return;
	}
	ranges[start].last = ranges[at].first;
	ranges[start].step = step;
	remove_ranges(position, start + 1, STRIDE_RUN - 1);
}

/* "key" lies between two keys of the range at "at". */
static void
split_range(Position *position, int at, Key key)
{
	KeyRange whole = position->ranges[at];
	Key		 below = key_add(key, -(key_distance(whole.first, key) % whole.step));

	position->ranges[at].last = below;
	*insert_range(position, at + 1) = (KeyRange){key, key, 1};
	*insert_range(position, at + 2) = (KeyRange){key_add(below, whole.step), whole.last, whole.step};
}

bool
position_add_key(Position *position, Key key, int limit)
{
	int		  at = position_find_range(position, key);
	KeyRange *before = at > 0 ? &position->ranges[at - 1] : NULL;
	KeyRange *after = at < position->nranges ? &position->ranges[at] : NULL;

	if (after != NULL && key_compare(after->first, key) < 0)
	{
		if (position->nranges + 2 > limit)
			return false;
		split_range(position, at, key);
	}
	else if (before != NULL && can_join(before->first, before->last, key, key, before->step))
	{
		before->last = key;
		if (after != NULL && after->step == before->step &&
			can_join(before->first, key, after->first, after->last, after->step))
		{
			before->last = after->last;
			remove_ranges(position, at, 1);
		}
	}
	else if (after != NULL && can_join(key, key, after->first, after->last, after->step))
		after->first = key;
	else if (position->nranges < limit)
	{
		*insert_range(position, at) = (KeyRange){key, key, 1};
		gather_stride(position, at);
	}
	else
		return false;
	return true;
}

bool
position_add_row(Position *position, const RowVersion *row, int limit)
{
	int			at;
	RowVersion *entry = find_row(position, row, &at);

	if (entry == NULL && position->nrows >= limit)
		return false;
	*(entry ? entry : insert_row(position, at)) = *row;
	return true;
}

void
position_prune(Position *position)
{
	int passed = 0;

	while (passed < position->nranges && is_settled(position, position->ranges[passed].last))
		passed++;
	remove_ranges(position, 0, passed);
	if (position->nranges > 0 && is_settled(position, position->ranges[0].first))
	{
		KeyRange *range = &position->ranges[0];

		range->first = key_add(range->first, key_distance(range->first, position->mark.bound.key) /
												 range->step * range->step);
		if (is_settled(position, range->first))
			range->first = key_add(range->first, range->step);
	}

	passed = 0;
	while (passed < position->nrows && is_settled(position, position->rows[passed].key))
		passed++;
	position->nrows -= passed;
	if (passed > 0)
		memmove(position->rows, &position->rows[passed], sizeof(RowVersion) * (size_t) position->nrows);
}

Bound
position_highest(const Position *position)
{
	Bound highest = position->mark.bound;

	if (position->nranges > 0)
		highest = bound_max(highest, (Bound){SIDE_AFTER, position->ranges[position->nranges - 1].last});
	if (position->nrows > 0)
		highest = bound_max(highest, (Bound){SIDE_AFTER, position->rows[position->nrows - 1].key});
	return highest;
}
