/*
 * catalog.c: tables, columns and primary keys, from ODBC's catalog functions.
 *
 * Those functions take patterns, which drivers escape and fold each in its own
 * way, so every row that they return is compared with the name again.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for strcasestr */
#endif

#include "catalog.h"

#include <stdio.h>
#include <string.h>

#include "pgstream/core/alloc.h"
#include "pgstream/core/odbc_catalog.h"
#include "pgstream/core/odbc_protocol.h"

#define NAME_BYTES 1024
#define MAX_KEY_COLUMNS 64

/* The places, from 0, of the columns in the three functions' results. */
enum
{
	AT_CATALOG,
	AT_SCHEMA,
	AT_TABLE,
	AT_TABLE_TYPE,
	AT_COLUMN = AT_TABLE_TYPE,
	AT_KEY_POSITION,
	AT_TYPE = AT_KEY_POSITION,
	AT_TYPE_NAME,
	AT_SIZE,
	AT_DIGITS = 8,
	AT_NULLABLE = 10,
	AT_COUNT
};

typedef struct Lookup
{
	SQLHDBC	 connection;
	SQLHSTMT statement;
	char	*schema;
	char	*name;
	Text	*out;
	bool	 failed;
	char	 row[AT_COUNT][NAME_BYTES]; /* NULL is empty */
	char	*key[MAX_KEY_COLUMNS];		/* by position */
} Lookup;

bool
catalog_is_asked(const char *sql)
{
	return (str_take(&sql, CATALOG_TABLES) || str_take(&sql, CATALOG_COLUMNS)) &&
		   strchr(sql, CATALOG_SEPARATOR) != NULL;
}

static bool
check(Lookup *lookup, SQLRETURN result)
{
	lookup->failed |= !SQL_SUCCEEDED(result) && result != SQL_NO_DATA;
	return SQL_SUCCEEDED(result);
}

static bool
next_row(Lookup *lookup, int ncolumns)
{
	if (lookup->failed || !check(lookup, SQLFetch(lookup->statement)))
		return false;
	for (int i = 0; i < ncolumns && !lookup->failed; i++)
	{
		SQLLEN length = SQL_NULL_DATA;

		(void) check(lookup, SQLGetData(lookup->statement, (SQLUSMALLINT) (i + 1), SQL_C_CHAR, lookup->row[i],
										NAME_BYTES, &length));
		if (length == SQL_NULL_DATA)
			lookup->row[i][0] = '\0';
	}
	return !lookup->failed;
}

static void
put_row(Lookup *lookup, const char *const *values, int count)
{
	size_t start = odbc_begin_frame(lookup->out, ODBC_ROWS);
	Rows   rows = {*lookup->out, 0};

	rows_begin_row(&rows, count);
	for (int i = 0; i < count; i++)
		rows_add_field(&rows, values[i], strlen(values[i]));
	*lookup->out = rows.bytes;
	odbc_end_frame(lookup->out, start);
}

/* Given no schema, psqlODBC lists only the search path; and a driver that has no schemas may refuse one. */
static void
list_tables(Lookup *lookup)
{
	SQLUINTEGER schemas = 0;

	(void) SQLGetInfo(lookup->connection, SQL_SCHEMA_USAGE, &schemas, sizeof(schemas), NULL);
	(void) check(lookup, SQLTables(lookup->statement, NULL, 0, schemas != 0 ? (SQLCHAR *) "%" : NULL,
								   schemas != 0 ? SQL_NTS : 0, (SQLCHAR *) "%", SQL_NTS, NULL, 0));
	while (next_row(lookup, AT_TABLE_TYPE + 1))
	{
		const char *schema = lookup->row[AT_SCHEMA];
		const char *name = lookup->row[AT_TABLE];
		const char *type = lookup->row[AT_TABLE_TYPE];

		if ((*schema == '\0' || str_equal_fold(schema, lookup->schema)) &&
			(*lookup->name == '\0' ? strcasestr(type, "SYSTEM") == NULL : str_equal_fold(name, lookup->name)))
			put_row(lookup, (const char *[]){schema, name, strcasestr(type, "VIEW") ? "1" : "0"}, 3);
	}
}

static bool
is_of_table(const Lookup *lookup)
{
	return str_same(lookup->row[AT_SCHEMA], lookup->schema) && str_same(lookup->row[AT_TABLE], lookup->name);
}

static SQLCHAR *
argument(char *name)
{
	return *name != '\0' ? (SQLCHAR *) name : NULL;
}

/* Returns the number of its columns.  Not every driver has this function. */
static int
read_key(Lookup *lookup)
{
	SQLUSMALLINT supported = SQL_FALSE;
	int			 count = 0;

	(void) SQLGetFunctions(lookup->connection, SQL_API_SQLPRIMARYKEYS, &supported);
	if (!supported || !check(lookup, SQLPrimaryKeys(lookup->statement, NULL, 0, argument(lookup->schema),
													SQL_NTS, argument(lookup->name), SQL_NTS)))
		return 0;
	for (; count < MAX_KEY_COLUMNS && next_row(lookup, AT_KEY_POSITION + 1); count++)
		lookup->key[count] = str_copy(lookup->row[AT_COLUMN]);
	if (!lookup->failed)
		(void) check(lookup, SQLFreeStmt(lookup->statement, SQL_CLOSE));
	return count;
}

/* A pattern that matches the name, whatever the driver's escape character is. */
static char *
loose_pattern(const char *name)
{
	char *pattern = str_copy(name);

	for (char *c = pattern; (c = strpbrk(c, "\\[%")) != NULL;)
		*c = '_';
	return pattern;
}

static void
list_columns(Lookup *lookup)
{
	int	  nkeys = read_key(lookup);
	char *schema = loose_pattern(lookup->schema);
	char *name = loose_pattern(lookup->name);
	char  product[NAME_BYTES] = "";
	char  position[16];
	char  length[16];

	(void) SQLGetInfo(lookup->connection, SQL_DBMS_NAME, product, sizeof(product), NULL);
	(void) snprintf(length, sizeof(length), "%d", nkeys);
	if (!lookup->failed)
		(void) check(lookup, SQLColumns(lookup->statement, NULL, 0, argument(schema), SQL_NTS, argument(name),
										SQL_NTS, NULL, 0));
	while (next_row(lookup, AT_COUNT))
	{
		const char *fields[CATALOG_FIELDS] = {
			[RESULT_NAME] = lookup->row[AT_COLUMN],
			[RESULT_TYPE] = lookup->row[AT_TYPE],
			[RESULT_SIZE] = lookup->row[AT_SIZE],
			[RESULT_DIGITS] = lookup->row[AT_DIGITS][0] != '\0' ? lookup->row[AT_DIGITS] : "-1",
			[RESULT_UNSIGNED] = strcasestr(lookup->row[AT_TYPE_NAME], "unsigned") ? "1" : "0",
			[RESULT_TYPE_NAME] = lookup->row[AT_TYPE_NAME],
			[CATALOG_NULLABLE] = str_same(lookup->row[AT_NULLABLE], "0") ? "0" : "1",
			[CATALOG_KEY_POSITION] = position,
			[CATALOG_KEY_LENGTH] = length,
			[CATALOG_PRODUCT] = product,
		};
		int place = nkeys;

		while (place > 0 && !str_same(lookup->key[place - 1], fields[RESULT_NAME]))
			place--;
		(void) snprintf(position, sizeof(position), "%d", place);
		if (is_of_table(lookup))
			put_row(lookup, fields, CATALOG_FIELDS);
	}
	for (int i = 0; i < nkeys; i++)
		core_free(lookup->key[i]);
	core_free(schema);
	core_free(name);
}

bool
catalog_answer(const Dialect *dialect, SQLHDBC connection, const char *sql, Text *out, CoreError *error)
{
	Lookup lookup = {.connection = connection, .out = out};
	bool   columns = str_take(&sql, CATALOG_COLUMNS) || !str_take(&sql, CATALOG_TABLES);

	if (!SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_STMT, connection, &lookup.statement)))
		return diagnostic_fail(dialect, SQL_HANDLE_DBC, connection, error);
	lookup.schema = str_copy(sql);
	lookup.name = strchr(lookup.schema, CATALOG_SEPARATOR);
	*lookup.name++ = '\0';

	if (columns)
		list_columns(&lookup);
	else
		list_tables(&lookup);
	if (lookup.failed)
		(void) diagnostic_fail(dialect, SQL_HANDLE_STMT, lookup.statement, error);
	(void) SQLFreeHandle(SQL_HANDLE_STMT, lookup.statement);
	core_free(lookup.schema);
	return !lookup.failed;
}
