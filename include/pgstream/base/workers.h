/* workers.h: background workers, one for each database and owner that has pumps to run. */
#ifndef PGSTREAM_BASE_WORKERS_H
#define PGSTREAM_BASE_WORKERS_H

#include "pgstream/base/shared.h"

/* From _PG_init. */
extern void launcher_register(void);

/* Raise an error unless a worker could run as this role. */
extern void workers_check(Oid owner);

/* When this transaction commits, have the owner's worker look at its pumps, starting one if need be. */
extern void workers_wake_at_commit(Oid owner);
extern void workers_wake(Oid database, Oid owner);

/* In a new worker: take the slot and connect.  Returns the owner, or exits if the slot is not to be had. */
extern Oid worker_attach(Datum argument);

/* Between transactions: reload the configuration and read cache invalidations, if signalled to. */
extern void worker_keep_up(void);

/* Counts the wakes of this worker.  Read it before looking for work. */
extern uint64 worker_requests(void);

/* Give up the slot and exit, unless there has been a wake since "requests" was read. */
extern void worker_retire(uint64 requests);

#endif
