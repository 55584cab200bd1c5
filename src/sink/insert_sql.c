/*
 * insert_sql.c: writing the INSERT that fills a target.
 *
 * It runs under the user's search_path, so every name and operator in it is
 * qualified.  Input columns are renamed c0, c1 and so on, which leaves no room
 * for a clash with the names that it adds.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "batch_sql.h"
#include "insert_sql.h"

static Form_pg_attribute
column_at(const Target *target, int column)
{
	return TupleDescAttr(RelationGetDescr(target->relation), column);
}

static const char *
column_name(const Target *target, int column)
{
	return quote_identifier(NameStr(column_at(target, column)->attname));
}

static void
add_cast(StringInfo sql, Oid type, int32 typmod)
{
	appendStringInfo(
		sql, "::%s",
		format_type_extended(type, typmod, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
}

static void
add_collation(StringInfo sql, Oid collation)
{
	HeapTuple		  tuple = SearchSysCache1(COLLOID, ObjectIdGetDatum(collation));
	Form_pg_collation form;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for collation %u", collation);
	form = (Form_pg_collation) GETSTRUCT(tuple);
	appendStringInfo(
		sql, " COLLATE %s",
		quote_qualified_identifier(get_namespace_name(form->collnamespace), NameStr(form->collname)));
	ReleaseSysCache(tuple);
}

/* INSERT INTO target (columns) SELECT values */
static void
add_insert(StringInfo sql, const Target *target)
{
	Relation	   relation = target->relation;
	StringInfoData values;

	initStringInfo(&values);
	appendStringInfo(sql, "INSERT INTO %s AS target (",
					 quote_qualified_identifier(get_namespace_name(RelationGetNamespace(relation)),
												RelationGetRelationName(relation)));
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		const char *separator = values.len > 0 ? ", " : "";

		if (target->from[i] < 0)
			continue;
		appendStringInfo(sql, "%s%s", separator, column_name(target, i));
		appendStringInfo(&values, "%sc%d", separator, target->from[i]);

		/* A subquery makes text of a bare literal or NULL, where INSERT would give it the column's type. */
		if (TupleDescAttr(target->input, target->from[i])->atttypid == UNKNOWNOID)
			add_cast(&values, getBaseType(column_at(target, i)->atttypid), -1);
	}
	appendStringInfo(sql, ") OVERRIDING SYSTEM VALUE SELECT %s", values.data);
}

/* The query may end in a comment, hence the new line. */
static void
add_input(StringInfo sql, const Target *target, const char *query)
{
	const char *separator = " AS input(";

	if (query != NULL)
		appendStringInfo(sql, "(%s\n)", query);
	else
		appendStringInfoString(sql, BATCH_NAME);
	for (int i = 0; i < target->input->natts; i++)
	{
		if (TupleDescAttr(target->input, i)->attisdropped)
			continue;
		appendStringInfo(sql, "%sc%d", separator, i);
		separator = ", ";
	}
	appendStringInfoChar(sql, ')');
}

/*
 * The last input row for each key, in input order: ON CONFLICT cannot change
 * one row twice.  Keys are compared as the index will compare them, since
 * inputs that differ may be equal once they are rounded or collated.
 */
static void
add_last_rows(StringInfo sql, const Target *target, const char *query, const TargetKey *key)
{
	StringInfoData keys;

	initStringInfo(&keys);
	for (int i = 0; i < key->count; i++)
	{
		Form_pg_attribute column = column_at(target, key->columns[i]);
		int32			  typmod = column->atttypmod;
		Oid				  type = getBaseTypeAndTypmod(column->atttypid, &typmod);

		appendStringInfo(&keys, "%sc%d", i > 0 ? ", " : "", target->from[key->columns[i]]);

		/* A cast would cut a string that is too long, and its row might then be dropped as superseded. */
		add_cast(&keys, type, type == VARCHAROID || type == BPCHAROID || type == VARBITOID ? -1 : typmod);
		if (OidIsValid(key->collations[i]))
			add_collation(&keys, key->collations[i]);
	}

	appendStringInfo(sql,
					 "(SELECT *, pg_catalog.lead(place) OVER (PARTITION BY %s ORDER BY place) AS successor"
					 " FROM (SELECT *, pg_catalog.row_number() OVER () AS place FROM ",
					 keys.data);
	add_input(sql, target, query);
	appendStringInfoString(sql, ") AS numbered) AS linked WHERE successor IS NULL");
	if (key->nulls_distinct)
		appendStringInfo(sql, " OR pg_catalog.num_nulls(%s) OPERATOR(pg_catalog.>) 0", keys.data);
	appendStringInfoString(sql, " ORDER BY place");
}

static void
add_on_conflict(StringInfo sql, const Target *target, const TargetKey *key)
{
	Bitmapset *in_key = NULL;
	bool	   updates = false;

	for (int i = 0; i < key->count; i++)
	{
		appendStringInfo(sql, "%s%s", i == 0 ? " ON CONFLICT (" : ", ", column_name(target, key->columns[i]));
		in_key = bms_add_member(in_key, key->columns[i]);
	}
	appendStringInfoString(sql, ") DO ");

	for (int i = 0; i < RelationGetNumberOfAttributes(target->relation); i++)
	{
		/* UPDATE has no OVERRIDING clause, so an identity keeps the value that it was inserted with. */
		if (target->from[i] < 0 || bms_is_member(i, in_key) ||
			column_at(target, i)->attidentity == ATTRIBUTE_IDENTITY_ALWAYS)
			continue;
		appendStringInfo(sql, "%s%s = excluded.%s", updates ? ", " : "UPDATE SET ", column_name(target, i),
						 column_name(target, i));
		updates = true;
	}
	if (!updates)
		appendStringInfoString(sql, "NOTHING");
}

char *
insert_sql(const Target *target, const char *query, bool merge)
{
	StringInfoData sql;

	initStringInfo(&sql);
	add_insert(&sql, target);
	appendStringInfoString(&sql, " FROM ");
	if (merge)
	{
		TargetKey key = target_key(target);

		add_last_rows(&sql, target, query, &key);
		add_on_conflict(&sql, target, &key);
	}
	else
		add_input(&sql, target, query);
	return sql.data;
}
