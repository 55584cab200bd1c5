/* writer_batch.h: gathering rows into statements, each of which runs while the next is gathered. */
#ifndef PGSTREAM_SINK_WRITER_BATCH_H
#define PGSTREAM_SINK_WRITER_BATCH_H

#include "pgstream/core/writing.h"
#include "pgstream/remote/relation.h"

typedef struct Batcher Batcher;

/* Lives in the current memory context and subtransaction. */
extern Batcher *batcher_create(const RemoteRelation *relation, bool may_copy);

/* Copies its arguments, but for the shape's keys.  Rows are written in the order given. */
extern void batcher_add(Batcher *batcher, const WriteShape *shape, OnConflict conflict, const Parameter *row);

/* Returns once every row is written. */
extern void batcher_flush(Batcher *batcher);

#endif
