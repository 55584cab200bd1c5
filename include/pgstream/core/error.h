/* error.h: an error as a value, for code that cannot call ereport. */
#ifndef PGSTREAM_CORE_ERROR_H
#define PGSTREAM_CORE_ERROR_H

#include "pgstream/core/text.h"

/* Worded by PostgreSQL's message rules.  "detail" and "hint" may be NULL. */
typedef struct CoreError
{
	char		sqlstate[6];
	const char *message;
	const char *detail;
	const char *hint;
} CoreError;

/* Fill "error" and return false, so that a caller can "return core_fail(...)". */
extern bool core_fail(CoreError *error, const char *sqlstate, const char *hint, const char *format, ...)
	CORE_PRINTF(4, 5);

#endif
