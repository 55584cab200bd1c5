/*
 * launcher.c: the process that starts workers.
 *
 * It belongs to no database, so it learns of running pumps in two ways: from
 * the transactions that start them, and, after a restart or a promotion, from
 * a short-lived scout in each database.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/syscache.h"

#include "pgstream/base/transaction.h"
#include "pgstream/base/wait.h"
#include "pgstream/base/workers.h"
#include "pgstream/core/backoff.h"

#define RESTART_PAUSE_MIN_MS 500
#define RESTART_PAUSE_MAX_MS 30000
#define RECHECK_MS 5000

/* The launcher's own record of a slot. */
typedef struct Launch
{
	BackgroundWorkerHandle *handle;
	Oid						database;
	Oid						owner;
	uint64					requests;
	int64					started_ms;
	int64					not_before_ms;
	int						failures;
	bool					complained;
} Launch;

static Launch launches[MAX_WORKER_SLOTS];

PGDLLEXPORT void pgstream_launcher_main(Datum argument);

static BackgroundWorker
describe_worker(const char *type, const char *function)
{
	BackgroundWorker worker = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "pgstream",
	};

	strlcpy(worker.bgw_name, type, BGW_MAXLEN);
	strlcpy(worker.bgw_type, type, BGW_MAXLEN);
	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	return worker;
}

void
launcher_register(void)
{
	BackgroundWorker launcher = describe_worker("pgstream launcher", "pgstream_launcher_main");

	launcher.bgw_restart_time = 5;
	RegisterBackgroundWorker(&launcher);
}

static bool
accepts_connections(Form_pg_database database)
{
	return database->datallowconn && !database_is_invalid_form(database);
}

static void
send_scouts(void)
{
	Relation	  databases;
	TableScanDesc scan;
	HeapTuple	  tuple;

	txn_begin();
	databases = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(databases, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);

		/* A connection to a template would make CREATE DATABASE wait. */
		if (accepts_connections(database) && !database->datistemplate)
			workers_wake(database->oid, InvalidOid);
	}
	table_endscan(scan);
	table_close(databases, AccessShareLock);
	txn_commit();
}

static bool
still_exist(Oid database, Oid owner)
{
	bool exist;

	txn_begin();
	exist = SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(database)) &&
			(!OidIsValid(owner) || SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(owner)));
	txn_commit();
	return exist;
}

static void
start_worker(int index, Launch *launch, int64 now)
{
	BackgroundWorker worker = OidIsValid(launch->owner) ?
								  describe_worker("pgstream worker", "pgstream_worker_main") :
								  describe_worker("pgstream scout", "pgstream_scout_main");

	if (!still_exist(launch->database, launch->owner))
	{
		LWLockAcquire(shared->lock, LW_EXCLUSIVE);
		if (shared->slots[index].latch == NULL)
			shared->slots[index] = (WorkerSlot){0};
		LWLockRelease(shared->lock);
		return;
	}

	worker.bgw_main_arg = Int32GetDatum(index);
	worker.bgw_notify_pid = MyProcPid;
	launch->started_ms = now;
	if (RegisterDynamicBackgroundWorker(&worker, &launch->handle))
		return;

	launch->not_before_ms = now + RESTART_PAUSE_MIN_MS;
	if (!launch->complained && OidIsValid(launch->owner))
		ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("pumps are waiting for a free background worker slot"),
				errhint("Raise max_worker_processes."));
	launch->complained = true;
}

static void
tend_slot(int index, Wait *wait)
{
	Launch	  *launch = &launches[index];
	int64	   now = clock_ms();
	WorkerSlot slot;
	pid_t	   pid;

	if (launch->handle != NULL)
	{
		if (GetBackgroundWorkerPid(launch->handle, &pid) != BGWH_STOPPED)
			return;
		pfree(launch->handle);
		launch->handle = NULL;
		if (now - launch->started_ms > RESTART_PAUSE_MAX_MS)
			launch->failures = 0;
		launch->not_before_ms =
			now + backoff_pause(RESTART_PAUSE_MIN_MS, RESTART_PAUSE_MAX_MS, launch->failures++, 0);
	}

	LWLockAcquire(shared->lock, LW_SHARED);
	slot = shared->slots[index];
	LWLockRelease(shared->lock);

	/* Only a worker that died waits out the pause; a new request starts one at once. */
	if (slot.database != launch->database || slot.owner != launch->owner || slot.requests != launch->requests)
		*launch = (Launch){.database = slot.database, .owner = slot.owner, .requests = slot.requests};
	if (!OidIsValid(slot.database))
		return;

	if (slot.latch == NULL && launch->not_before_ms <= now)
		start_worker(index, launch, now);
	if (launch->handle == NULL)
		wait_until(wait, slot.latch == NULL ? launch->not_before_ms : now + RECHECK_MS);
}

static void
set_launcher(int code, Datum latch)
{
	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	shared->launcher = (Latch *) DatumGetPointer(latch);
	LWLockRelease(shared->lock);
}

void
pgstream_launcher_main(Datum argument)
{
	if (IsBinaryUpgrade)
		return;

	pqsignal(SIGTERM, die);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	before_shmem_exit(set_launcher, PointerGetDatum(NULL));
	set_launcher(0, PointerGetDatum(MyLatch));

	send_scouts();
	for (;;)
	{
		Wait wait;

		wait_reset(&wait);
		for (int i = 0; i < MAX_WORKER_SLOTS; i++)
			tend_slot(i, &wait);
		wait_sleep(&wait);
		worker_keep_up();
	}
}
