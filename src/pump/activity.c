/* activity.c: the lock that gives a pump one runner, and the runner's report in shared memory. */
#include "postgres.h"

#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "activity.h"
#include "pgstream/base/shared.h"

/* The view pgstream.pump_state finds the lock by this number.  An advisory lock outlasts an abort. */
#define PUMP_LOCK 28787

PGDLLEXPORT PG_FUNCTION_INFO_V1(pgstream_pump_activity);

static Activity *
find(int32 pump, HASHACTION action, bool *found)
{
	Activity wanted = {.key = {MyDatabaseId, pump}};

	return hash_search(shared_activities, &wanted.key, action, found);
}

static void
forget_all(int code, Datum argument)
{
	HASH_SEQ_STATUS scan;
	Activity	   *activity;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	hash_seq_init(&scan, shared_activities);
	while ((activity = hash_seq_search(&scan)) != NULL)
	{
		if (activity->pid == MyProcPid)
			(void) hash_search(shared_activities, &activity->key, HASH_REMOVE, NULL);
	}
	LWLockRelease(shared->lock);
}

static LOCKTAG
lock_tag(int32 pump)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, pump, PUMP_LOCK);
	return tag;
}

bool
activity_claim(int32 pump)
{
	static bool registered;
	LOCKTAG		tag = lock_tag(pump);

	if (shared != NULL && !registered)
		before_shmem_exit(forget_all, (Datum) 0);
	registered = true;
	return LockAcquire(&tag, ExclusiveLock, true, true) != LOCKACQUIRE_NOT_AVAIL;
}

void
activity_release(int32 pump)
{
	LOCKTAG tag = lock_tag(pump);

	if (shared != NULL)
	{
		LWLockAcquire(shared->lock, LW_EXCLUSIVE);
		(void) find(pump, HASH_REMOVE, NULL);
		LWLockRelease(shared->lock);
	}
	(void) LockRelease(&tag, ExclusiveLock, true);
}

void
activity_report(int32 pump, Oid owner, const SourceStatus *status, TimestampTz next_retry_at)
{
	const char *waiting_on = status->waiting_on ? status->waiting_on : "";
	TimestampTz now = GetCurrentTimestamp();
	Activity   *activity;
	bool		found;
	int			blocker_length = (int) strlen(status->blocked_by);

	if (shared == NULL)
		return;

	/* The source may have cut it within a character. */
	blocker_length = pg_mbcliplen(status->blocked_by, blocker_length,
								  Min(blocker_length, (int) sizeof(activity->blocked_by) - 1));
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	activity = find(pump, HASH_ENTER_NULL, &found);
	if (activity != NULL)
	{
		if (!found)
			*activity = (Activity){.key = activity->key};
		if (strcmp(activity->waiting_on, waiting_on) != 0)
			activity->waiting_since = waiting_on[0] != '\0' ? now : 0;
		activity->pid = MyProcPid;
		activity->owner = owner;
		activity->lag_rows = status->lag_rows;
		activity->lag_seconds = status->lag_seconds;
		activity->last_poll_at = Max(activity->last_poll_at, status->last_poll_at);
		activity->next_retry_at = next_retry_at;
		strlcpy(activity->waiting_on, waiting_on, sizeof(activity->waiting_on));
		strlcpy(activity->blocked_by, status->blocked_by, blocker_length + 1);
	}
	LWLockRelease(shared->lock);
}

bool
activity_waits_for_me(int32 pump)
{
	const char	   *me = psprintf("pid %d", MyProcPid);
	const Activity *activity;
	bool			waits = false;

	if (shared == NULL)
		return false;
	LWLockAcquire(shared->lock, LW_SHARED);
	activity = find(pump, HASH_FIND, NULL);
	if (activity != NULL && activity->waiting_on[0] != '\0')
	{
		const char *blocker = activity->blocked_by;

		waits = str_take(&blocker, me) && (*blocker == '\0' || *blocker == ',');
	}
	LWLockRelease(shared->lock);
	return waits;
}

static List *
copy_activities(void)
{
	List		   *copies = NIL;
	HASH_SEQ_STATUS scan;
	const Activity *activity;

	if (shared == NULL)
		return NIL;
	LWLockAcquire(shared->lock, LW_SHARED);
	hash_seq_init(&scan, shared_activities);
	while ((activity = hash_seq_search(&scan)) != NULL)
	{
		if (activity->key.database == MyDatabaseId)
			copies = lappend(copies, memcpy(palloc(sizeof(Activity)), activity, sizeof(Activity)));
	}
	LWLockRelease(shared->lock);
	return copies;
}

Datum
pgstream_pump_activity(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell	  *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, copy_activities())
	{
		const Activity *a = lfirst(cell);
		Datum			values[] = {Int32GetDatum((int32) a->key.pump), Int64GetDatum(a->lag_rows),
									Float8GetDatum(a->lag_seconds),		TimestampTzGetDatum(a->last_poll_at),
									CStringGetTextDatum(a->waiting_on), TimestampTzGetDatum(a->waiting_since),
									CStringGetTextDatum(a->blocked_by), TimestampTzGetDatum(a->next_retry_at)};
		bool			nulls[] = {false,
								   a->lag_rows < 0,
								   a->lag_seconds < 0,
								   a->last_poll_at == 0,
								   a->waiting_on[0] == '\0',
								   a->waiting_since == 0,
								   a->blocked_by[0] == '\0',
								   a->next_retry_at == 0};

		if (has_privs_of_role(GetUserId(), a->owner))
			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
