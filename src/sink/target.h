/* target.h: a local table or view to write to, and which input column fills each of its own. */
#ifndef PGSTREAM_SINK_TARGET_H
#define PGSTREAM_SINK_TARGET_H

#include "utils/rel.h"

/* Good for one batch only, since the relation may be altered between them. */
typedef struct Target
{
	Relation  relation;
	TupleDesc input;
	int		 *from;		 /* for each column, the index of the input that fills it; or -1 */
	List	 *unmatched; /* indexes of the inputs for which it has no column */
} Target;

/* What "merge" matches rows by. */
typedef struct TargetKey
{
	int	 count;
	int	 columns[INDEX_MAX_KEYS]; /* from 0 */
	Oid	 collations[INDEX_MAX_KEYS];
	bool nulls_distinct;
} TargetKey;

/*
 * Lock the relation until the transaction ends, and match columns by name.
 * With "use_all", an input for which it has no column is an error.  A generated
 * column matches its input, but is not filled from it.
 */
extern Target *target_open(Oid relid, LOCKMODE lock, TupleDesc input, bool use_all);
extern void	   target_close(Target *target);

/* The primary key, or else the only unique index that ON CONFLICT can use.  An error if neither. */
extern TargetKey target_key(const Target *target);

#endif
