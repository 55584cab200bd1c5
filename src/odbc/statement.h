/* statement.h: running one statement. */
#ifndef PGSTREAM_ODBC_STATEMENT_H
#define PGSTREAM_ODBC_STATEMENT_H

#include <sql.h>

#include "outbox.h"
#include "pgstream/core/odbc_protocol.h"

/* Send the rows of its first result, if it has one.  The caller sends DONE or ERROR. */
extern bool statement_run(const Dialect *dialect, SQLHDBC connection, const Request *query, Outbox *outbox,
						  int64_t *affected, CoreError *error);

/* REQUEST_BEGIN or REQUEST_COMMIT. */
extern bool statement_transaction(const Dialect *dialect, SQLHDBC connection, RequestKind kind,
								  CoreError *error);

#endif
