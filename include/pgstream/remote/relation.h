/* relation.h: a local relation, and the table that its rows come from. */
#ifndef PGSTREAM_REMOTE_RELATION_H
#define PGSTREAM_REMOTE_RELATION_H

#include "access/tupdesc.h"

#include "pgstream/remote/remote.h"

/* A copy of the catalogs, which outlasts the transaction.  For a local table, the "remote" one is itself. */
typedef struct RemoteRelation
{
	Oid			   relid;
	const char	  *name;
	TupleDesc	   desc;
	bool		   local;
	Options		   options;
	RemoteServer  *server;
	const Dialect *dialect;
	const char	  *remote_schema;
	const char	  *remote_name;
	const char	 **remote_columns; /* by attribute; NULL for a dropped one */
} RemoteRelation;

/* "own" overrides the table's options, and may be NULL.  Checks no privilege. */
extern RemoteRelation *remote_relation(Oid relid, const Options *own);

/* Would both read the same rows in the same way? */
extern bool remote_relation_equal(const RemoteRelation *a, const RemoteRelation *b);

/* Reading the remote catalog, in the memory context that is current at the start. */
typedef struct Description Description;

extern Description *describe_start(const RemoteRelation *relation, bool shared);

/* NULL until it is done. */
extern RemoteTable *describe_advance(Description *description, Wait *wait);

extern RemoteTable *describe_now(const RemoteRelation *relation);

#endif
