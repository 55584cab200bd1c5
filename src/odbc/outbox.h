/* outbox.h: frames on their way to the backend. */
#ifndef PGSTREAM_ODBC_OUTBOX_H
#define PGSTREAM_ODBC_OUTBOX_H

#include "pgstream/core/text.h"

/* Starts as {0}.  Frames are built in place, at the end of "bytes". */
typedef struct Outbox
{
	Text   bytes;
	size_t sent;
} Outbox;

/*
 * Both need "bytes" to end with a whole frame, and end the program if the
 * backend has gone.  outbox_offer waits only if the backend is far behind.
 */
extern void outbox_offer(Outbox *outbox);
extern void outbox_flush(Outbox *outbox);

#endif
