/* guard.c: noticing that a source has gone backwards. */
#include "pgstream/core/guard.h"

static bool
changed(uint64_t before, uint64_t now)
{
	return before != 0 && now != 0 && before != now;
}

static bool
below(Bound a, Bound b)
{
	return bound_compare(a, b) < 0;
}

static const char *
explain(const char *before, Bound first, const char *between, Bound second, KeyType type)
{
	Text out = {0};

	text_add(&out, before);
	bound_print(&out, type, first);
	text_add(&out, between);
	bound_print(&out, type, second);
	text_add_char(&out, '.');
	return out.data;
}

const char *
guard_check(Guard *guard, const Position *position, const Observation *seen)
{
	const Storage *was = &guard->storage;
	const Storage *is = &seen->storage;
	bool		   recreated = changed(was->table_id, is->table_id);
	bool		   rewritten = !recreated && changed(was->table_file, is->table_file);
	bool		   restarted = changed(was->counter_file, is->counter_file);

	/* A clock runs on through a TRUNCATE or a rewrite, as a counter does. */
	bool counter_holds = seen->counter.side != SIDE_END || (is->counter_file != 0 && !restarted) ||
						 (seen->clock.side != SIDE_END && !recreated);
	bool known_dip = guard->dip_high.side != SIDE_START && bound_compare(seen->newest, guard->dip_low) == 0;
	bool lower = below(seen->newest, guard->high) && !known_dip;

	/* A start given by hand may lie beyond all that the source has reached. */
	Bound settled = bound_min(position->mark.bound, guard->high);

	if (below(seen->counter, guard->high))
		return explain("Its key counter stands at ", seen->counter, ", but had reached ", guard->high,
					   position->type);
	if (below(seen->clock, settled))
		return explain("Its clock reads ", seen->clock, ", but rows have settled up to ", settled,
					   position->type);

	/* Widening an identity column also replaces both files. */
	if (rewritten && restarted && !changed(was->shape, is->shape) && guard->high.side != SIDE_START)
		return "The table was emptied or rewritten, and its sequence restarted.";
	if ((recreated || rewritten) && lower && !counter_holds && seen->newest.side != SIDE_START)
		return explain("The table was replaced; its newest key is ", seen->newest, ", but had reached ",
					   guard->high, position->type);
	if (below(guard->dip_low, seen->in_dip))
		return explain("Key ", seen->in_dip, " has appeared after keys had settled up to ", guard->dip_high,
					   position->type);

	/* Replacing the table ended its writers, so all numbers seen before have settled.  A time may come again. */
	if ((recreated || rewritten) && !counter_holds && seen->clock.side == SIDE_END)
		settled = guard->high;
	if (below(seen->newest, settled))
	{
		guard->dip_low = seen->newest;
		guard->dip_high = bound_max(guard->dip_high, settled);
	}
	else if (below(guard->dip_high, seen->newest))
		guard->dip_low = guard->dip_high = (Bound){0};

	guard->storage = seen->storage;
	guard->high = bound_max(guard->high, seen->reached);
	return NULL;
}

void
guard_print(Text *out, KeyType type, const Guard *guard)
{
	const Bound bounds[] = {guard->high, guard->dip_low, guard->dip_high};

	text_add_hex(out, guard->storage.shape);
	text_add_hex(out, guard->storage.table_id);
	text_add_hex(out, guard->storage.table_file);
	text_add_hex(out, guard->storage.counter_file);
	for (int i = 0; i < 3; i++)
	{
		text_add_char(out, ',');
		bound_print(out, type, bounds[i]);
	}
}

bool
guard_scan(const char **cursor, KeyType type, Guard *guard)
{
	Bound *bounds[] = {&guard->high, &guard->dip_low, &guard->dip_high};

	if (!str_take_hex(cursor, &guard->storage.shape) || !str_take_hex(cursor, &guard->storage.table_id) ||
		!str_take_hex(cursor, &guard->storage.table_file) ||
		!str_take_hex(cursor, &guard->storage.counter_file))
		return false;
	for (int i = 0; i < 3; i++)
	{
		if (!str_take(cursor, ",") || !bound_scan(cursor, type, bounds[i]))
			return false;
	}
	return true;
}
