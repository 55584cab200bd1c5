/* dialect.c: the table of dialects, and what they all share. */
#include "pgstream/core/dialect.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "pgstream/core/alloc.h"
#include "pgstream/core/pushdown.h"

const Dialect *const dialects[] = {&dialect_postgres, &dialect_mysql,  &dialect_sqlserver, &dialect_oracle,
								   &dialect_teradata, &dialect_sqlite, &dialect_generic,   NULL};

const char *
dialect_sqlstate(const Dialect *dialect, const char *odbc_state, int native)
{
	/* The start of an ODBC state, and PostgreSQL's nearest. */
	static const char *const classes[][2] = {
		{"08", "08006"}, {"HYT0", "08006"},	 {"40001", "40001"}, {"22", "22000"}, {"23", "23000"},
		{"28", "28000"}, {"42S02", "42P01"}, {"42S22", "42703"}, {"42", "42000"}, {"HY001", "53200"},
	};

	/* Teradata's driver negates the server's codes. */
	int64_t code = native < 0 ? -(int64_t) native : native;

	for (const DialectFault *fault = dialect->faults; fault != NULL && fault->native != 0; fault++)
	{
		if (code == fault->native || (code > fault->native && code <= fault->last))
			return fault->sqlstate;
	}
	for (int i = 0; i < CORE_LENGTH(classes); i++)
	{
		if (strncmp(odbc_state, classes[i][0], strlen(classes[i][0])) == 0)
			return classes[i][1];
	}
	return "HV000";
}

void
dialect_quote_table(const Dialect *dialect, Text *sql, const RemoteTable *table)
{
	/* The query may end in a comment. */
	if (table->query != NULL)
	{
		text_addf(sql, "(%s\n) q", table->query);
		return;
	}
	if (table->schema[0] != '\0')
	{
		dialect->quote_name(sql, table->schema);
		text_add_char(sql, '.');
	}
	dialect->quote_name(sql, table->name);
}

char *
pushdown_lock(const Pushdown *pushdown, const RemoteTable *table, bool shared, const char *wait)
{
	const char *lock = shared && pushdown->for_share != NULL ? pushdown->for_share : pushdown->for_update;

	if (lock == NULL || (pushdown->locks_by_hint && table->query != NULL))
		return NULL;
	if (pushdown->locks_by_hint)
		return wait != NULL ? str_format(" WITH (%s, %s)", lock, wait) : str_format(" WITH (%s)", lock);
	return wait != NULL ? str_format(" %s %s", lock, wait) : str_format(" %s", lock);
}

bool
dialect_limit(const Dialect *dialect, Text *sql, int64_t count)
{
	Text whole = *sql;

	switch (dialect->limit_style)
	{
		case LIMIT_CLAUSE:
			text_addf(sql, " LIMIT %" PRId64, count);
			break;
		case LIMIT_FETCH:
			text_addf(sql, " FETCH FIRST %" PRId64 " ROWS ONLY", count);
			break;
		case LIMIT_TOP:
			*sql = (Text){0};
			text_addf(sql, "SELECT TOP %" PRId64 " %s", count, whole.data + strlen("SELECT "));
			core_free(whole.data);
			break;
		case LIMIT_NONE:
			return false;
	}
	return true;
}

void
dialect_from_nothing(const Dialect *dialect, Text *sql)
{
	if (dialect->one_row_table != NULL)
		text_addf(sql, " FROM %s", dialect->one_row_table);
}

void
dialect_key_constant(const Dialect *dialect, Text *sql, const RemoteColumn *column, KeyType type, Key key)
{
	Text value = {0};

	if (dialect->key_constant != NULL)
	{
		dialect->key_constant(sql, type, key);
		return;
	}
	key_print(&value, type, key);
	dialect->order_constant(sql, column, value.data);
	core_free(value.data);
}

void
dialect_sorts_after(const Dialect *dialect, Text *sql, const RemoteColumn *const *columns,
					char *const *values, int count)
{
	for (int i = 0; i < count; i++)
	{
		text_add_char(sql, '(');
		dialect->order_column(sql, columns[i]);
		text_add(sql, " > ");
		dialect->order_constant(sql, columns[i], values[i]);
		if (i == count - 1)
			break;
		text_add(sql, " OR ");
		dialect->order_column(sql, columns[i]);
		text_add(sql, " = ");
		dialect->order_constant(sql, columns[i], values[i]);
		text_add(sql, " AND ");
	}
	for (int i = 0; i < count; i++)
		text_add_char(sql, ')');
}

const RemoteColumn *
remote_table_column(const RemoteTable *table, const char *name)
{
	const char **names = core_alloc(sizeof(char *) * (size_t) table->ncolumns);
	int			 found;

	for (int i = 0; i < table->ncolumns; i++)
		names[i] = table->columns[i].name;
	found = str_find_name(names, table->ncolumns, name);
	core_free(names);
	return found < 0 ? NULL : &table->columns[found];
}

void
script_add(Script *script, const char *sql)
{
	assert(script->count < SCRIPT_MAX_STATEMENTS);
	script->sql[script->count++] = sql;
}
