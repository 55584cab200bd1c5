/* odbc_types.h: what a column is, going only by what an ODBC driver says of it. */
#ifndef PGSTREAM_CORE_ODBC_TYPES_H
#define PGSTREAM_CORE_ODBC_TYPES_H

#include "pgstream/core/dialect.h"

/* As SQLDescribeCol and SQLColumns give it. */
typedef struct OdbcType
{
	int		code; /* such as SQL_INTEGER */
	int64_t size;
	int		digits;
	bool	is_unsigned;
} OdbcType;

/* Set the column's type_class, local_type and scale.  A type that is not known is text. */
extern void odbc_type_map(OdbcType type, RemoteColumn *column);

/* Fill in a column from a row of the answer to REQUEST_DESCRIBE. */
extern void odbc_type_read(const TextRows *described, int row, RemoteColumn *column);

#endif
