/* catalog.h: answering the statements of odbc_catalog.h. */
#ifndef PGSTREAM_ODBC_CATALOG_H
#define PGSTREAM_ODBC_CATALOG_H

#include "diagnostic.h"

extern bool catalog_is_asked(const char *sql);

/* Append the answer's rows to "out", in frames. */
extern bool catalog_answer(const Dialect *dialect, SQLHDBC connection, const char *sql, Text *out,
						   CoreError *error);

#endif
