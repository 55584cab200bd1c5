/* relation.c: from a local relation to the table that holds its rows, by the local catalogs and then the remote ones. */
#include "postgres.h"

#include "access/relation.h"
#include "foreign/foreign.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "pgstream/base/object_options.h"
#include "pgstream/remote/relation.h"

struct Description
{
	const RemoteRelation *relation;
	MemoryContext		  context;
	bool				  shared;
	RemoteCall			 *call;
	RemoteTable			 *table; /* NULL until it has been found */
};

static void
locate_foreign(RemoteRelation *relation)
{
	const Options  *options = &relation->options;
	const char	   *server = GetForeignServer(GetForeignTable(relation->relid)->serverid)->servername;
	const Endpoint *endpoint;

	relation->server = remote_server(server, options);
	endpoint = remote_endpoint(relation->server);
	if (option_is_set(options, OPT_SCHEMA_NAME))
		relation->remote_schema = option_text(options, OPT_SCHEMA_NAME);
	else if (endpoint->dialect->schema_is_database && endpoint->database != NULL)
		relation->remote_schema = endpoint->database;
	if (option_is_set(options, OPT_TABLE_NAME))
		relation->remote_name = option_text(options, OPT_TABLE_NAME);
}

RemoteRelation *
remote_relation(Oid relid, const Options *own)
{
	RemoteRelation *relation = palloc0(sizeof(RemoteRelation));
	Relation		opened = relation_open(relid, AccessShareLock);

	relation->relid = relid;
	relation->name = relation->remote_name = pstrdup(RelationGetRelationName(opened));
	relation->remote_schema = get_namespace_name(RelationGetNamespace(opened));
	relation->desc = CreateTupleDescCopy(RelationGetDescr(opened));
	relation_close(opened, NoLock);

	relation->local = !is_pgstream_table(relid);
	if (!relation->local)
		relation->options = options_of_table(relid);
	if (own != NULL)
		options_override(&relation->options, own);
	if (relation->local)
		relation->server = remote_server_local();
	else
		locate_foreign(relation);
	relation->dialect = remote_endpoint(relation->server)->dialect;

	relation->remote_columns = palloc0(sizeof(char *) * relation->desc->natts);
	for (int i = 0; i < relation->desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(relation->desc, i);

		if (!attribute->attisdropped)
			relation->remote_columns[i] =
				relation->local ? NameStr(attribute->attname) : options_column_name(relid, attribute->attnum);
	}
	return relation;
}

bool
remote_relation_equal(const RemoteRelation *a, const RemoteRelation *b)
{
	bool same = a->server == b->server && strcmp(a->remote_schema, b->remote_schema) == 0 &&
				strcmp(a->remote_name, b->remote_name) == 0 && a->desc->natts == b->desc->natts;

	for (int i = 0; same && i < OPT_COUNT; i++)
		same = str_same(a->options.values[i], b->options.values[i]);
	for (int i = 0; same && i < a->desc->natts; i++)
	{
		Form_pg_attribute left = TupleDescAttr(a->desc, i);
		Form_pg_attribute right = TupleDescAttr(b->desc, i);

		same = str_same(a->remote_columns[i], b->remote_columns[i]) &&
			   strcmp(NameStr(left->attname), NameStr(right->attname)) == 0 &&
			   left->atttypid == right->atttypid && left->atttypmod == right->atttypmod;
	}
	return same;
}

static void
ask(Description *description, Text *sql)
{
	description->call = remote_call_text(description->relation->server, sql->data);
	if (description->shared)
		(void) remote_call_shared(description->call);
	else
		(void) remote_call_in_transaction(description->call, false);
}

Description *
describe_start(const RemoteRelation *relation, bool shared)
{
	Description *description = palloc0(sizeof(Description));
	Text		 sql = {0};

	description->relation = relation;
	description->context = CurrentMemoryContext;
	description->shared = shared;
	relation->dialect->find_sql(&sql, relation->remote_schema, relation->remote_name);
	ask(description, &sql);
	return description;
}

/* Of the relations whose names match in any case: the one that matches exactly, or else the only one. */
static RemoteTable *
choose_table(const RemoteRelation *relation, const TextRows *found)
{
	RemoteTable *table = palloc0(sizeof(RemoteTable));
	int			 exact = -1;
	int			 chosen = -1;
	int			 nalike = 0;

	for (int row = 0; row < found->nrows; row++)
	{
		const char *schema = text_rows_get(found, row, 0);
		const char *name = text_rows_get(found, row, 1);

		/* The source's collation may overlook accents and trailing spaces too. */
		if (schema == NULL || name == NULL ||
			(*schema != '\0' && !str_equal_fold(schema, relation->remote_schema)) ||
			!str_equal_fold(name, relation->remote_name))
			continue;
		if (str_same(schema, relation->remote_schema) && str_same(name, relation->remote_name))
			exact = row;
		chosen = row;
		nalike++;
	}
	if (nalike > 1)
		chosen = exact;
	if (chosen < 0)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("the source of \"%s\" has no table \"%s\" in schema \"%s\"", relation->name,
				   relation->remote_name, relation->remote_schema),
			nalike > 1 ? errdetail("Several of its tables have that name in another case.") : 0,
			errhint(
				"Check the options \"schema_name\" and \"table_name\", and that the source's user has SELECT on the table."));

	table->schema = text_rows_get(found, chosen, 0);
	table->name = text_rows_get(found, chosen, 1);
	table->is_view = text_rows_bool(found, chosen, 2);
	return table;
}

static void
read_columns(const RemoteRelation *relation, const TextRows *rows, RemoteTable *table)
{
	if (rows->nrows == 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("the source of \"%s\" shows no columns", relation->name),
				errhint("Check that the source's user has SELECT on table \"%s\".", table->name));
	table->ncolumns = rows->nrows;
	table->columns = palloc0(sizeof(RemoteColumn) * rows->nrows);
	for (int row = 0; row < rows->nrows; row++)
		relation->dialect->read_column(rows, row, &table->columns[row]);
}

RemoteTable *
describe_advance(Description *description, Wait *wait)
{
	const RemoteRelation *relation = description->relation;
	MemoryContext		  outer = MemoryContextSwitchTo(description->context);
	bool				  done = false;

	while (!done && remote_call_advance(description->call, wait))
	{
		const TextRows *rows = remote_call_results(description->call);
		Text			sql = {0};

		done = description->table != NULL;
		if (done)
			read_columns(relation, rows, description->table);
		else
		{
			description->table = choose_table(relation, rows);
			relation->dialect->columns_sql(&sql, description->table);
			ask(description, &sql);
		}
	}
	MemoryContextSwitchTo(outer);
	return done ? description->table : NULL;
}

RemoteTable *
describe_now(const RemoteRelation *relation)
{
	Description *description = describe_start(relation, false);
	RemoteTable *table;
	Wait		 wait;

	for (wait_reset(&wait); (table = describe_advance(description, &wait)) == NULL; wait_reset(&wait))
		wait_sleep(&wait);
	return table;
}
