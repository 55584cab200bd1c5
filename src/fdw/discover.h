/* discover.h: local definitions for remote tables. */
#ifndef PGSTREAM_FDW_DISCOVER_H
#define PGSTREAM_FDW_DISCOVER_H

#include "lib/stringinfo.h"
#include "nodes/parsenodes.h"

#include "pgstream/core/dialect.h"

/* Append the definition of a column.  Its local name avoids those in "taken", to which it is added. */
extern void discover_define_column(StringInfo sql, const RemoteTable *table, const RemoteColumn *column,
								   List **taken);

/* import.c */
extern List *import_foreign_schema(ImportForeignSchemaStmt *statement, Oid serverid);

#endif
