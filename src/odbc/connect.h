/* connect.h: the helper's one connection to its source. */
#ifndef PGSTREAM_ODBC_CONNECT_H
#define PGSTREAM_ODBC_CONNECT_H

#include <sql.h>

#include "pgstream/core/endpoint.h"

/* The handles last as long as the program does. */
extern bool connect_source(const Endpoint *endpoint, SQLHDBC *connection, CoreError *error);

#endif
