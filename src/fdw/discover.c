/* discover.c: giving a foreign table that was created with no columns those of the remote table. */
#include "postgres.h"

#include "catalog/heap.h"
#include "commands/event_trigger.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "pgstream/base/catalog.h"
#include "pgstream/base/object_options.h"
#include "pgstream/compat.h"
#include "pgstream/remote/relation.h"

PGDLLEXPORT PG_FUNCTION_INFO_V1(pgstream_discover_columns);

/* The type's name is the source's text, so it is parsed alone and written out afresh. */
static const char *
local_type(const RemoteColumn *column)
{
	Oid	  type;
	int32 typmod;

	parseTypeString(column->local_type, &type, &typmod, PGSTREAM_MISSING_OK);
	return OidIsValid(type) ? format_type_with_typemod(type, typmod) : "text";
}

static bool
is_taken(const char *name, const RemoteTable *table, const char **earlier, int count)
{
	for (int i = 0; i < table->ncolumns; i++)
	{
		if (strcmp(table->columns[i].name, name) == 0 || (i < count && strcmp(earlier[i], name) == 0))
			return true;
	}
	return SystemAttributeByName(name) != NULL;
}

/* A name that is too long here, or a system column's such as "xmin", is cut and numbered as need be. */
static const char *
local_name(const RemoteTable *table, int index, const char **earlier)
{
	const char *remote = table->columns[index].name;
	int			length = (int) strlen(remote);

	if (length < NAMEDATALEN && SystemAttributeByName(remote) == NULL)
		return remote;
	for (int number = 0;; number++)
	{
		const char *suffix = number > 0 ? psprintf("_%d", number) : "";
		const char *name = psprintf(
			"%s%s", pnstrdup(remote, pg_mbcliplen(remote, length, NAMEDATALEN - 1 - (int) strlen(suffix))),
			suffix);

		if (is_taken(name, table, earlier, index))
			continue;
		ereport(NOTICE, errmsg("remote column \"%s\" is named \"%s\" here", remote, name));
		return name;
	}
}

static void
add_columns(Oid relid)
{
	RemoteTable	  *table = describe_now(remote_relation(relid, NULL));
	const char	 **names = palloc0(sizeof(char *) * table->ncolumns);
	int			   level = NewGUCNestLevel();
	StringInfoData sql;

	setting_override("search_path", "pg_catalog, pg_temp");
	initStringInfo(&sql);
	appendStringInfo(
		&sql, "ALTER FOREIGN TABLE %s",
		quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid)));
	for (int i = 0; i < table->ncolumns; i++)
	{
		const RemoteColumn *column = &table->columns[i];

		names[i] = local_name(table, i, names);
		appendStringInfo(&sql, "%s ADD COLUMN %s %s", i > 0 ? "," : "", quote_identifier(names[i]),
						 local_type(column));
		if (names[i] != column->name)
			appendStringInfo(&sql, " OPTIONS (column_name %s)", quote_literal_cstr(column->name));
		if (!column->reads_null)
			appendStringInfoString(&sql, " NOT NULL");
	}

	if (SPI_connect() != SPI_OK_CONNECT || SPI_execute(sql.data, false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not add columns to \"%s\"", get_rel_name(relid));
	(void) SPI_finish();
	AtEOXact_GUC(true, level);
}

/* The event trigger on CREATE FOREIGN TABLE.  A table that IF NOT EXISTS left alone is not among its commands. */
Datum
pgstream_discover_columns(PG_FUNCTION_ARGS)
{
	TextRows created;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not called as an event trigger");

	created = catalog_run(
		"SELECT DISTINCT c.oid FROM pg_event_trigger_ddl_commands() d JOIN pg_class c ON c.oid = d.objid"
		" WHERE d.classid = 'pg_class'::regclass AND c.relkind = 'f' AND c.relnatts = 0",
		0, NULL);
	for (int row = 0; row < created.nrows; row++)
	{
		Oid relid = (Oid) text_rows_int(&created, row, 0);

		if (is_pgstream_table(relid))
			add_columns(relid);
	}
	PG_RETURN_VOID();
}
