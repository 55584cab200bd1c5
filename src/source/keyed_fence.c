/*
 * keyed_fence.c: looking at a source's open transactions.
 *
 * Some sources answer truly only when nobody has asked for a while.  For those,
 * processes take turns through a gate, and the tails of one process share each
 * answer: a look serves any candidate that was ripe when the look began.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "utils/memutils.h"

#include "keyed.h"
#include "pgstream/base/shared.h"

#define STALE_BLOCKER "a fresh list of the source's transactions, which another client keeps reading"

/* A stale answer now and then is normal; only a run of them this long is reported. */
#define STALE_PATIENCE_MS 1000

typedef struct SharedLook
{
	struct SharedLook  *next;
	const RemoteServer *server;
	MemoryContext		context;
	uint64				epoch;
	OpenList			list;
} SharedLook;

static SharedLook *shared_looks;

static SharedLook *
shared_look(const RemoteServer *server)
{
	SharedLook *look;

	for (look = shared_looks; look != NULL; look = look->next)
	{
		if (look->server == server)
			return look;
	}
	look = MemoryContextAllocZero(TopMemoryContext, sizeof(SharedLook));
	look->server = server;
	look->context =
		AllocSetContextCreate(TopMemoryContext, "pgstream open transactions", ALLOCSET_SMALL_SIZES);
	look->next = shared_looks;
	shared_looks = look;
	return look;
}

static void
share(const RemoteServer *server, const OpenList *list)
{
	SharedLook		*look = shared_look(server);
	OpenTransaction *open;

	look->list = (OpenList){0};
	MemoryContextReset(look->context);
	open = MemoryContextAlloc(look->context, sizeof(OpenTransaction) * list->count);
	for (int i = 0; i < list->count; i++)
		open[i] = (OpenTransaction){list->open[i].kind, MemoryContextStrdup(look->context, list->open[i].id),
									MemoryContextStrdup(look->context, list->open[i].label)};
	look->epoch = remote_epoch(server);
	look->list = *list;
	look->list.open = open;
}

static void
apply(Keyed *keyed, const OpenList *list, uint64 epoch)
{
	for (int i = 0; i < keyed->tail.ntracks; i++)
	{
		Fence *fence = &keyed->tail.tracks[i].fence;
		Bound  before = fence->limit;

		if (epoch != keyed->epoch)
			fence_retake(fence);
		keyed->stirred |= fence_update(fence, list);
		keyed->base.status.moved |= bound_compare(before, fence->limit) != 0;
	}
	keyed->epoch = epoch;
	keyed->last_list_ms = list->began_ms;
	keyed->stale_since_ms = 0;
}

/* Try again soon, and not in step with the others who are trying. */
static void
retry_soon(Keyed *keyed)
{
	int pause = keyed->relation->dialect->fence_pause_ms;

	keyed->pause_ms =
		Min(keyed->pause_ms, pause / 2 + (int64) pg_prng_uint64_range(&pg_global_prng_state, 0, pause));
}

bool
keyed_ask_fence(Keyed *keyed)
{
	const RemoteRelation *relation = keyed->relation;
	int					  pause = relation->dialect->fence_pause_ms;
	int64				  due = WAIT_FOREVER;
	Script				  script = {0};
	MemoryContext		  outer;

	for (int i = 0; i < keyed->tail.ntracks; i++)
		due = Min(due, fence_due(&keyed->tail.tracks[i].fence, keyed->visibility.standby));
	if (due > keyed->step_began_ms)
		return false;

	if (!keyed->visibility.fence || relation->dialect->one_writer)
	{
		apply(keyed, &(OpenList){.began_ms = keyed->step_began_ms}, keyed->epoch);
		return false;
	}
	if (pause > 0 && !shared_gate_pass(remote_endpoint(relation->server)->address, pause))
	{
		SharedLook *look = shared_look(relation->server);

		if (look->list.began_ms > keyed->last_list_ms)
			apply(keyed, &look->list, look->epoch);
		retry_soon(keyed);
		return false;
	}

	outer = MemoryContextSwitchTo(keyed->step_context);
	relation->dialect->fence_sql(&script, keyed->table, keyed->sequences, &keyed->visibility,
								 pg_prng_uint64(&pg_global_prng_state));
	keyed->call = remote_call_shared(remote_call_script(relation->server, &script));
	MemoryContextSwitchTo(outer);
	return true;
}

/* The transaction last seen may have ended long ago, so it gives way as the blocker. */
static void
note_stale(Keyed *keyed)
{
	if (keyed->stale_since_ms == 0)
		keyed->stale_since_ms = keyed->step_began_ms;
	if (keyed->step_began_ms - keyed->stale_since_ms < STALE_PATIENCE_MS)
		return;

	for (int i = 0; i < keyed->tail.ntracks; i++)
	{
		Fence *fence = &keyed->tail.tracks[i].fence;

		if (fence->blocked_by != NULL)
			pfree(fence->blocked_by);
		fence->blocked_by = fence->count > 0 ? pstrdup(STALE_BLOCKER) : NULL;
	}
}

void
keyed_apply_fence(Keyed *keyed)
{
	const RemoteRelation *relation = keyed->relation;
	OpenList			  list = {.began_ms = keyed->step_began_ms};
	MemoryContext		  outer = MemoryContextSwitchTo(keyed->step_context);
	bool fresh = relation->dialect->read_fence(remote_call_results(keyed->call), &keyed->visibility, &list);

	MemoryContextSwitchTo(outer);
	if (fresh && relation->dialect->fence_pause_ms > 0)
		share(relation->server, &list);
	if (fresh)
	{
		apply(keyed, &list, remote_epoch(relation->server));
		return;
	}
	note_stale(keyed);
}
