/* catalog.h: running the extension's own SQL. */
#ifndef PGSTREAM_BASE_CATALOG_H
#define PGSTREAM_BASE_CATALOG_H

#include "pgstream/core/rows.h"

/*
 * Run one statement on pgstream's tables, which users cannot reach, as their
 * owner and on the latest snapshot.  "sql" must be a constant: its plan is kept.
 * Arguments and results are text, and the results are in the caller's context.
 */
extern TextRows catalog_run(const char *sql, int nargs, const char *const *args);

#define catalog_query(sql, ...) \
	catalog_run(sql, lengthof(((const char *[]){__VA_ARGS__})), (const char *[]){__VA_ARGS__})

extern char		  *catalog_int(int64 value);
extern const char *catalog_bool(bool value);

/*
 * The extension's OID in this database, or InvalidOid.  DROP EXTENSION then waits
 * for this transaction before it locks any table, so the two cannot deadlock.
 */
extern Oid catalog_lock(void);

/* Set a parameter until the current GUC nest level ends. */
extern void setting_override(const char *name, const char *value);

/* Changes whenever a table, a role or a foreign object may have. */
extern uint64 catalog_changes(void);

#endif
