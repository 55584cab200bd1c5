/* sim_queries.h: what a tail asks of the simulated database.  Each answer is from one snapshot. */
#ifndef PGSTREAM_TEST_SIM_QUERIES_H
#define PGSTREAM_TEST_SIM_QUERIES_H

#include <stdio.h>

#include "pgstream/core/tail.h"
#include "sim_database.h"

typedef struct Look
{
	OpenList		list;
	OpenTransaction open[MAX_WRITERS * 2];
	char			ids[MAX_WRITERS * 2][32];
} Look;

typedef struct Match
{
	Key		 key;
	uint64_t tie;
	int		 version;
} Match;

static void
add_open(Look *look, OpenKind kind, const char *prefix, int64_t number)
{
	char *id = look->ids[look->list.count];

	(void) snprintf(id, sizeof(look->ids[0]), "%s%d", prefix, (int) number);
	look->open[look->list.count++] = (OpenTransaction){kind, id, id};
}

static void
list_postgres(const Database *db, Look *look)
{
	for (const Writer *writer = db->writers; writer < db->writers + db->nwriters; writer++)
	{
		if (writer->phase == WRITER_OPEN && writer->recovered)
			add_open(look, OPEN_RECOVERED, "-1/", writer->transaction);
		else if (writer->phase != WRITER_IDLE)
			add_open(look, writer->phase == WRITER_OPEN ? OPEN_WRITER : OPEN_BYSTANDER, "3/",
					 writer->transaction);
	}
}

/* Two statements, with time between them.  Transactions that start close together share a name. */
static void
list_mysql(Database *db, Look *look)
{
	bool busy[MAX_WRITERS] = {0};

	for (int i = 0; i < db->nwriters; i++)
		busy[i] = db->writers[i].phase == WRITER_STATEMENT;
	pass_time(db, random_below(&db->seed, 3));
	for (int i = 0; i < db->nwriters; i++)
	{
		if (db->writers[i].phase == WRITER_OPEN)
			add_open(look, OPEN_WRITER, "started ", db->transactions[db->writers[i].transaction].xid / 3);
		else if (busy[i])
			add_open(look, OPEN_STATEMENT, "thread ", i);
	}
}

static void
list_standby(const Database *db, OpenList *list)
{
	list->standby = true;
	list->caught_up = db->replayed == db->flushed;
	list->replayed_ms = db->replayed_ms;
	list->next_xid = db->replayed_xid + 1;
	while (list->oldest_xid < list->next_xid && !db->running[list->oldest_xid])
		list->oldest_xid++;
}

static void
list_open(Database *db, int64_t began_ms, Look *look)
{
	look->list = (OpenList){.began_ms = began_ms, .open = look->open};
	if (db->server == SERVER_POSTGRES)
		list_postgres(db, look);
	else if (db->server == SERVER_MYSQL)
		list_mysql(db, look);
	else
		list_standby(db, &look->list);
}

static Bound
key_bound(const Version *version, int column)
{
	return (Bound){SIDE_AFTER, version->keys[column]};
}

static Bound
select_highest(const Database *db, int column, Bound at_most)
{
	Bound highest = {0};

	for (int i = db->nversions - 1; i >= 0 && at_most.side != SIDE_START; i--)
	{
		const Version *version = &db->versions[i];

		if (version->visible && !version->nulls[column] &&
			bound_compare(key_bound(version, column), highest) > 0 &&
			bound_compare(key_bound(version, column), at_most) <= 0)
			highest = key_bound(version, column);
	}
	return highest;
}

/* In no relation to the order of insertion. */
static uint64_t
identity_of(const Version *version)
{
	return scramble((uint64_t) version->row + 1);
}

static bool
is_selected(const Version *version, const TailRead *read)
{
	Bound key = key_bound(version, read->track);
	Bound from = read->from->bound;

	if (!version->visible || version->nulls[read->track])
		return false;
	for (int i = 0; i < read->nkeys; i++)
	{
		if (key_compare(read->keys[i], key.key) == 0)
			return true;
	}
	if (read->nkeys > 0 || bound_compare(key, from) <= 0 || bound_compare(key, read->to) > 0)
		return false;
	return from.side != SIDE_WITHIN || key_compare(key.key, from.key) > 0 ||
		   identity_of(version) > strtoull(read->from->identity[0], NULL, 10);
}

static bool
sorts_before(const Match *a, const Match *b)
{
	int order = key_compare(a->key, b->key);

	return order != 0 ? order < 0 : a->tie < b->tie;
}

/* The first "limit" rows; "matches" needs room for one more.  With no identity, ties fall anew each time. */
static int
select_rows(Database *db, const TailRead *read, bool has_identity, int limit, Match *matches)
{
	int count = 0;

	for (int i = 0; i < db->nversions; i++)
	{
		const Version *version = &db->versions[i];
		Match		   match;
		int			   at = count;

		if (!is_selected(version, read))
			continue;
		match = (Match){version->keys[read->track],
						has_identity ? identity_of(version) : random_bits(&db->seed), i};
		for (; at > 0 && sorts_before(&match, &matches[at - 1]); at--)
			matches[at] = matches[at - 1];
		matches[at] = match;
		count += count < limit;
	}
	return count;
}

#endif
