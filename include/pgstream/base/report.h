/* report.h: raising errors that arrived as values, and telling which are worth a retry. */
#ifndef PGSTREAM_BASE_REPORT_H
#define PGSTREAM_BASE_REPORT_H

#include "pgstream/compat.h"
#include "pgstream/core/error.h"

pg_noreturn extern void report_error(const CoreError *error);

extern int sqlstate_code(const char *sqlstate);

/* Might the same work succeed later, with nothing changed by the user? */
extern bool fault_is_transient(int sqlerrcode);

#endif
