/* batch_sql.h: what SQL over the relation "batch" may consist of, and what it returns. */
#ifndef PGSTREAM_SINK_BATCH_SQL_H
#define PGSTREAM_SINK_BATCH_SQL_H

#include "nodes/pg_list.h"
#include "utils/queryenvironment.h"
#include "utils/tuplestore.h"

#define BATCH_NAME "batch"

typedef struct BatchStatement
{
	const char *text; /* without its semicolon */
	bool		is_select;
} BatchStatement;

/* "rows" is NULL if nothing is to be run. */
extern EphemeralNamedRelation batch_relation(TupleDesc desc, int64 count, Tuplestorestate *rows);

/* A list of one or more BatchStatements.  Refuses all but INSERT, UPDATE, DELETE, MERGE and SELECT. */
extern List *batch_sql_split(const char *sql);

/* The text of the one SELECT that "sql" must be. */
extern const char *batch_sql_query(const char *sql);

/* The columns of that SELECT.  A bare literal or NULL is of type unknown. */
extern TupleDesc batch_sql_describe(const char *query, TupleDesc batch);

#endif
