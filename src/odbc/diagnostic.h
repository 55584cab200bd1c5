/* diagnostic.h: ODBC's diagnostics as errors. */
#ifndef PGSTREAM_ODBC_DIAGNOSTIC_H
#define PGSTREAM_ODBC_DIAGNOSTIC_H

#include <sql.h>
#include <sqlext.h>

#include "pgstream/core/dialect.h"
#include "pgstream/core/error.h"

/* Fill "error" from the call on "handle" that just failed, and return false. */
extern bool diagnostic_fail(const Dialect *dialect, SQLSMALLINT handle_type, SQLHANDLE handle,
							CoreError *error);

/* Did that call fail because the driver manager could not load the driver? */
extern bool diagnostic_is_missing_driver(SQLHDBC connection);

#endif
