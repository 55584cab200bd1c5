/* runner.h: one run of one pump, in steps that never wait for the source. */
#ifndef PGSTREAM_PUMP_RUNNER_H
#define PGSTREAM_PUMP_RUNNER_H

#include "store.h"

/* Rolls back a batch whose position is no longer the saved one.  It never reaches a user. */
#define ERRCODE_PUMP_MOVED MAKE_SQLSTATE('5', '5', 'P', 'S', '1')

typedef struct Runner
{
	Oid		   extension; /* once it is dropped and created again, the same numbers mean other pumps */
	int32	   id;
	int64	   run;
	int64	   revision; /* of the definition that is open */
	bool	   foreground;
	Wait	   wait;	/* when to take the next step */
	bool	   writing; /* the latest step began to write a batch */
	bool	   ended;
	ErrorData *error; /* what ended it, if anything did */

	/* private to runner.c and batch.c */
	MemoryContext context;
	bool		  stopping;
	bool		  outdated;

	/* Dropped after any fault, and made again from the saved position. */
	MemoryContext open_context;
	Pump		 *pump;
	Source		 *source;
	Sink		 *sink;
	int64		  time_limit_ms;
	bool		  commit_when_dry;
	const char	 *brief_position;

	/* Kept through faults. */
	char *name;
	Oid	  owner;
	bool  retrying;
	bool  failed_writing;
	int64 failures;
	int64 first_failure_ms;
} Runner;

/* NULL if another process is running the pump.  Needs no transaction, and takes its own in each step. */
extern Runner *runner_begin(Oid extension, int32 id, int64 run, bool foreground);

/* Faults are recorded, and end the run or delay the next step.  Only a cancel in the foreground is raised. */
extern void runner_step(Runner *runner);

/* Commit the rows in hand at the next step, and then end the run, or read the definition again. */
extern void runner_stop(Runner *runner);
extern void runner_reload(Runner *runner);

extern void runner_free(Runner *runner);

/* batch.c */
extern void batch_set_limits(Runner *runner);

/* Is it time to commit what has been gathered?  If not, the runner's wait ends when it will be. */
extern bool batch_is_due(Runner *runner);

/* Write what has been gathered and save the position, in the caller's transaction. */
extern void batch_write(Runner *runner);

#endif
