/* insert_sql.h: the INSERT that fills a target. */
#ifndef PGSTREAM_SINK_INSERT_SQL_H
#define PGSTREAM_SINK_INSERT_SQL_H

#include "target.h"

/* Rows come from "query", which is one SELECT; or if that is NULL, from the batch itself. */
extern char *insert_sql(const Target *target, const char *query, bool merge);

#endif
