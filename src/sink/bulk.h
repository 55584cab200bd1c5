/* bulk.h: inserting into a plain table without SQL. */
#ifndef PGSTREAM_SINK_BULK_H
#define PGSTREAM_SINK_BULK_H

#include "pgstream/sink/sink.h"
#include "target.h"

typedef struct Bulk Bulk;

/* NULL if the outcome could differ from that of INSERT.  The target must be locked as for one. */
extern Bulk *bulk_prepare(const Target *target);

/* Check privileges, insert the rows, and return how many.  The current memory context must be a short-lived one. */
extern int64 bulk_insert(Bulk *bulk, RowReader *rows);

#endif
