/* activity.h: who is running a pump, and what it is doing just now. */
#ifndef PGSTREAM_PUMP_ACTIVITY_H
#define PGSTREAM_PUMP_ACTIVITY_H

#include "pgstream/source/source.h"

/* Become the one process that runs this pump, until it lets go or exits.  False if another is. */
extern bool activity_claim(int32 pump);
extern void activity_release(int32 pump);

/* These show nothing without the preload.  "next_retry_at" is 0 unless the pump is retrying. */
extern void activity_report(int32 pump, Oid owner, const SourceStatus *status, TimestampTz next_retry_at);

/* Is the pump held up by a transaction of this process? */
extern bool activity_waits_for_me(int32 pump);

#endif
