/*
 * sim_database.h: a simulated table, and writers that commit to it in random order.
 *
 * The writers keep the one promise that a tail asks for: each shows as open
 * less than settle_time after drawing a key.  Readers see the table through a
 * log, which a primary replays at once and a standby late.
 */
#ifndef PGSTREAM_TEST_SIM_DATABASE_H
#define PGSTREAM_TEST_SIM_DATABASE_H

#include "pgstream/core/calendar.h"
#include "unit.h"

#define MAX_COLUMNS 2
#define MAX_WRITERS 8
#define MAX_TRANSACTIONS 512
#define MAX_VERSIONS 2048
#define NONE (-1)

/* With no commit to carry it, a record reaches a standby after this long. */
#define IDLE_FLUSH_MS 15000

typedef enum ColumnKind
{
	COLUMN_DENSE,
	COLUMN_STRIDED, /* evenly spaced, but a transaction that is already open draws keys in between */
	COLUMN_SNOWFLAKE,
	COLUMN_DECIMAL, /* unique, but not whole */
	COLUMN_SHARED,	/* a number that never falls, and that many rows have */
	COLUMN_STAMP	/* the start of the transaction; each update sets it, if it is the last column */
} ColumnKind;

typedef struct Column
{
	ColumnKind kind;
	bool	   nullable; /* until the first update */
	int64_t	   step;	 /* or a stamp's tick */
	int64_t	   counter;
} Column;

typedef enum Server
{
	SERVER_POSTGRES,
	SERVER_MYSQL,
	SERVER_STANDBY
} Server;

typedef struct Version
{
	Key	 keys[MAX_COLUMNS];
	bool nulls[MAX_COLUMNS];
	int	 row;	   /* the version that inserted it */
	int	 original; /* the first version that has the same content */
	int	 replaces;
	int	 next;		/* of its transaction */
	bool tombstone; /* of a delete; never visible */
	bool writable;	/* current on the primary, and not locked */
	bool visible;
	bool stray;	   /* its key was typed in, far above the counter */
	int	 shown_at; /* the count of records replayed by then; 0 if never */
} Version;

typedef struct Transaction
{
	int		versions;
	int64_t began_ms;
	int		xid;
	bool	committed;
} Transaction;

typedef struct Record
{
	int		transaction;
	bool	ends;
	int64_t at_ms;
} Record;

typedef enum WriterPhase
{
	WRITER_IDLE,
	WRITER_HIDDEN,	  /* it has drawn keys, and nothing shows it */
	WRITER_STATEMENT, /* MySQL: only the process list does */
	WRITER_OPEN
} WriterPhase;

typedef struct Writer
{
	WriterPhase phase;
	int64_t		next_ms;
	int			transaction;
	bool		recovered; /* prepared, and renamed by a crash */
} Writer;

typedef struct Database
{
	uint64_t seed;
	Server	 server;
	int64_t	 settle_ms;
	int		 ncolumns;
	Column	 columns[MAX_COLUMNS];
	bool	 duplicates; /* rows may be identical; then none is changed */
	int		 nwriters;
	int		 to_begin; /* transactions */

	int64_t		now_ms;
	Writer		writers[MAX_WRITERS];
	int			ntransactions;
	Transaction transactions[MAX_TRANSACTIONS];
	int			nversions;
	Version		versions[MAX_VERSIONS];
	int			last_xid;

	int		nrecords;
	Record	log[MAX_TRANSACTIONS * 2];
	int		flushed;
	int		replayed;
	int64_t lag_ms;
	int64_t replayed_ms;
	int		replayed_xid;
	bool	running[MAX_TRANSACTIONS + 1]; /* by xid, as far as replayed */
} Database;

static bool
is_unique(const Column *column)
{
	return column->kind < COLUMN_SHARED;
}

static Key
counter_key(const Column *column)
{
	Key key = key_from_int(column->counter);

	if (column->kind == COLUMN_DECIMAL)
	{
		key = key_from_int(calendar_floor(column->counter, 4) / 4);
		key.fraction = (column->counter & 3) * (KEY_BASE / 4);
	}
	return key;
}

static Key
stamp_key(const Column *column, int64_t ms)
{
	return key_from_int(calendar_floor(ms * MICROS_PER_MS, column->step));
}

static Key
draw_key(Database *db, Column *column, const Transaction *transaction)
{
	if (column->kind == COLUMN_STAMP)
		return stamp_key(column, transaction->began_ms);
	if (column->kind == COLUMN_SNOWFLAKE)
		column->counter += 1 + random_below(&db->seed, one_in(&db->seed, 2) ? 3 : 1 << 22);
	else if (column->kind == COLUMN_SHARED)
		column->counter += one_in(&db->seed, (int) column->step);
	else if (column->kind == COLUMN_STRIDED && transaction->xid == 0)
		column->counter += column->step - (column->counter % column->step + column->step) % column->step;
	else
		column->counter++;
	return counter_key(column);
}

static Version *
add_version(Database *db, Transaction *transaction)
{
	int index = db->nversions++;

	assert_true(index < MAX_VERSIONS);
	db->versions[index] =
		(Version){.row = index, .original = index, .replaces = NONE, .next = transaction->versions};
	transaction->versions = index;
	return &db->versions[index];
}

static bool
same_keys(const Version *a, const Version *b)
{
	return memcmp(a->keys, b->keys, sizeof(a->keys)) == 0 &&
		   memcmp(a->nulls, b->nulls, sizeof(a->nulls)) == 0;
}

static Version *
insert(Database *db, Transaction *transaction)
{
	Version *version = add_version(db, transaction);

	for (int i = 0; i < db->ncolumns; i++)
	{
		version->nulls[i] = db->columns[i].nullable && one_in(&db->seed, 2);
		if (!version->nulls[i])
			version->keys[i] = draw_key(db, &db->columns[i], transaction);
	}
	if (db->duplicates && version->row > 0 && same_keys(version, version - 1) && !one_in(&db->seed, 3))
		version->original = version[-1].original;
	return version;
}

/* Update or delete a recent row, unless it is locked. */
static void
change(Database *db, Transaction *transaction)
{
	int		 last = db->ncolumns - 1;
	int		 index = db->nversions - 1 - random_below(&db->seed, RANDOM_OF(&db->seed, 3, 12, 100));
	Version *version;

	if (db->duplicates || index < 0 || !db->versions[index].writable)
		return;
	db->versions[index].writable = false;
	version = add_version(db, transaction);
	version->row = db->versions[index].row;
	version->replaces = index;
	version->tombstone = db->columns[last].kind != COLUMN_STAMP || one_in(&db->seed, 4);
	version->keys[0] = db->versions[index].keys[0];
	version->keys[last] = stamp_key(&db->columns[last], transaction->began_ms);
}

static int
begin(Database *db)
{
	assert_true(db->ntransactions < MAX_TRANSACTIONS);
	db->transactions[db->ntransactions] = (Transaction){.versions = NONE, .began_ms = db->now_ms};
	return db->ntransactions++;
}

static void
log_record(Database *db, int transaction, bool ends)
{
	db->log[db->nrecords++] = (Record){transaction, ends, db->now_ms};
	if (!ends)
		db->transactions[transaction].xid = ++db->last_xid;
}

static void
end(Database *db, int index, bool commit)
{
	Transaction *transaction = &db->transactions[index];

	if (transaction->xid == 0)
		log_record(db, index, false);
	log_record(db, index, true);
	transaction->committed = commit;
	if (commit)
		db->flushed = db->nrecords;
	for (int i = transaction->versions; i != NONE; i = db->versions[i].next)
	{
		Version *version = &db->versions[i];

		version->writable = commit && !version->tombstone;
		if (!commit && version->replaces != NONE)
			db->versions[version->replaces].writable = true;
	}
}

static void
replay(Database *db)
{
	while (db->flushed < db->nrecords &&
		   (db->server != SERVER_STANDBY || db->now_ms - db->log[db->flushed].at_ms >= IDLE_FLUSH_MS))
		db->flushed++;
	while (db->replayed < db->flushed && db->log[db->replayed].at_ms + db->lag_ms <= db->now_ms)
	{
		const Record	  *record = &db->log[db->replayed++];
		const Transaction *transaction = &db->transactions[record->transaction];

		db->running[transaction->xid] = !record->ends;
		if (!record->ends)
			db->replayed_xid = transaction->xid;
		if (!record->ends || !transaction->committed)
			continue;
		db->replayed_ms = record->at_ms;
		for (int i = transaction->versions; i != NONE; i = db->versions[i].next)
		{
			Version *version = &db->versions[i];

			version->visible = !version->tombstone;
			version->shown_at = version->visible ? db->replayed : 0;
			if (version->replaces != NONE)
				db->versions[version->replaces].visible = false;
		}
	}
}

/* Mostly short, and now and then far beyond settle_time. */
static int64_t
random_pause(Database *db)
{
	return random_below(&db->seed, db->settle_ms * RANDOM_OF(&db->seed, 1, 1, 1, 2, 4, 8, 8, 60) / 8 + 1);
}

static void
write_rows(Database *db, Transaction *transaction)
{
	for (int count = 1 + random_below(&db->seed, 3); count > 0; count--)
	{
		if (one_in(&db->seed, 3))
			change(db, transaction);
		else
			(void) insert(db, transaction);
	}
}

static void
step_writer(Database *db, Writer *writer)
{
	writer->next_ms += random_pause(db);
	if (writer->phase == WRITER_IDLE && db->to_begin == 0)
		writer->next_ms = INT64_MAX;
	else if (writer->phase == WRITER_IDLE)
	{
		int64_t hidden = one_in(&db->seed, 4) ? db->settle_ms - 1 : random_below(&db->seed, db->settle_ms);

		db->to_begin--;
		*writer = (Writer){WRITER_HIDDEN, db->now_ms + hidden / RANDOM_OF(&db->seed, 1, 20), begin(db)};
		write_rows(db, &db->transactions[writer->transaction]);
	}
	else if (writer->phase == WRITER_HIDDEN && db->server == SERVER_MYSQL && one_in(&db->seed, 2))
		writer->phase = WRITER_STATEMENT;
	else if (writer->phase != WRITER_OPEN)
	{
		writer->phase = WRITER_OPEN;
		log_record(db, writer->transaction, false);
	}
	else if (!writer->recovered && one_in(&db->seed, 6))
		write_rows(db, &db->transactions[writer->transaction]);
	else if (db->server == SERVER_POSTGRES && one_in(&db->seed, 12))
		writer->recovered = true;
	else
	{
		writer->phase = WRITER_IDLE;
		end(db, writer->transaction, !one_in(&db->seed, 8));
	}
}

/* The writer that acts next, or NULL if all are done. */
static Writer *
next_writer(Database *db)
{
	Writer *next = &db->writers[0];

	for (int i = 1; i < db->nwriters; i++)
	{
		if (db->writers[i].next_ms < next->next_ms)
			next = &db->writers[i];
	}
	return next->next_ms == INT64_MAX ? NULL : next;
}

static void
pass_time(Database *db, int64_t ms)
{
	int64_t until = db->now_ms + ms;

	for (Writer *writer = next_writer(db); writer && writer->next_ms <= until; writer = next_writer(db))
	{
		db->now_ms = writer->next_ms;
		step_writer(db, writer);
	}
	db->now_ms = until;
	if (db->server == SERVER_STANDBY && one_in(&db->seed, 30))
		db->lag_ms = random_pause(db);
	replay(db);
}

#endif
