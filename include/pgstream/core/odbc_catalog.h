/*
 * odbc_catalog.h: statements that the helper answers with ODBC's catalog functions.
 *
 * Each is a prefix, a schema, CATALOG_SEPARATOR and a table's name.  An empty
 * schema stands for none, in a database that has none.
 */
#ifndef PGSTREAM_CORE_ODBC_CATALOG_H
#define PGSTREAM_CORE_ODBC_CATALOG_H

#include "pgstream/core/request.h"

/* Answered as Dialect.find_sql says; with an empty name, as Dialect.list_sql does. */
#define CATALOG_TABLES "{SQLTables}"

/* Answered with a row for each column: the fields of ResultField, and then those of CatalogField. */
#define CATALOG_COLUMNS "{SQLColumns}"

#define CATALOG_SEPARATOR '\x1f'

typedef enum CatalogField
{
	CATALOG_NULLABLE = RESULT_FIELDS,
	CATALOG_KEY_POSITION,
	CATALOG_KEY_LENGTH, /* the number of columns in the primary key */
	CATALOG_PRODUCT,	/* SQL_DBMS_NAME */
	CATALOG_FIELDS
} CatalogField;

#endif
