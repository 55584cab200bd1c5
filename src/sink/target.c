/* target.c: which relations can be written to, how their columns are matched, and by what key. */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "pgstream/core/text.h"
#include "pgstream/compat.h"
#include "target.h"

/* A foreign table's rows would not commit together with the position. */
static void
refuse_foreign(Relation relation)
{
	List	 *members = list_make1_oid(RelationGetRelid(relation));
	ListCell *cell;

	if (relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		members = find_all_inheritors(RelationGetRelid(relation), NoLock, NULL);
	foreach(cell, members)
	{
		Oid member = lfirst_oid(cell);

		if (get_rel_relkind(member) == RELKIND_FOREIGN_TABLE)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot pump into foreign table \"%s\"", get_rel_name(member)),
					member != RelationGetRelid(relation) ?
						errdetail("It is a partition of \"%s\".", RelationGetRelationName(relation)) :
						0,
					errhint("Use a local table as the target."));
	}
}

static void
check_relation(Relation relation)
{
	char kind = relation->rd_rel->relkind;

	refuse_foreign(relation);
	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE && kind != RELKIND_VIEW)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot pump into relation \"%s\"", RelationGetRelationName(relation)),
				errdetail_relkind_not_supported(kind), errhint("Use a table or a view as the target."));
	if (relation->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot pump into temporary relation \"%s\"", RelationGetRelationName(relation)),
				errhint("Use a permanent table as the target."));

	/* Opening by OID has skipped the check for USAGE on the schema. */
	(void) LookupExplicitNamespace(get_namespace_name(RelationGetNamespace(relation)), false);
}

/* NULL for a dropped column. */
static const char **
column_names(TupleDesc desc)
{
	const char **names = palloc0(sizeof(char *) * desc->natts);

	for (int i = 0; i < desc->natts; i++)
	{
		if (!TupleDescAttr(desc, i)->attisdropped)
			names[i] = NameStr(TupleDescAttr(desc, i)->attname);
	}
	return names;
}

static void
check_assignable(Relation relation, Form_pg_attribute column, Form_pg_attribute input)
{
	if (!can_coerce_type(1, &input->atttypid, &column->atttypid, COERCION_ASSIGNMENT))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" of target \"%s\" is of type %s but its input is of type %s",
				   NameStr(column->attname), RelationGetRelationName(relation),
				   format_type_be(column->atttypid), format_type_be(input->atttypid)),
			errhint("Change the column's type, or give the pump a SELECT over batch that casts the value."));
}

static void
report_unmatched(Relation relation, const char *name, bool repeated)
{
	if (repeated)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("the pump's query has more than one column for \"%s\"", name),
				errhint("Use AS to name each of its columns after a different column of the target."));
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("column \"%s\" of the pump's query does not exist in target \"%s\"", name,
				   RelationGetRelationName(relation)),
			errhint("Use AS to name each of its columns after a column of the target."));
}

/* Names must find each other, so that of "id" and "ID" only one fills a column "id". */
static void
match_columns(Target *target, bool use_all)
{
	TupleDesc	 desc = RelationGetDescr(target->relation);
	const char **columns = column_names(desc);
	const char **inputs = column_names(target->input);
	bool		 any = false;

	target->from = palloc(sizeof(int) * desc->natts);
	for (int i = 0; i < desc->natts; i++)
		target->from[i] = -1;

	for (int i = 0; i < target->input->natts; i++)
	{
		int column;

		if (inputs[i] == NULL)
			continue;
		column = str_find_name(columns, desc->natts, inputs[i]);
		if (column < 0 || str_find_name(inputs, target->input->natts, columns[column]) != i)
		{
			if (use_all)
				report_unmatched(target->relation, inputs[i], column >= 0);
			target->unmatched = lappend_int(target->unmatched, i);
		}
		else if (!TupleDescAttr(desc, column)->attgenerated)
		{
			check_assignable(target->relation, TupleDescAttr(desc, column), TupleDescAttr(target->input, i));
			target->from[column] = i;
			any = true;
		}
	}

	if (!any)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("target \"%s\" has no column in common with its input",
				   RelationGetRelationName(target->relation)),
			errdetail("Columns are matched by name, and generated ones do not count."),
			errhint(
				"Give the pump a SELECT over batch that uses AS to name its columns after the target's."));
}

Target *
target_open(Oid relid, LOCKMODE lock, TupleDesc input, bool use_all)
{
	Target *target = palloc0(sizeof(Target));

	target->relation = try_relation_open(relid, lock);
	if (target->relation == NULL)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("the pump's target no longer exists"),
			errhint(
				"Give it another with pgstream.create_pump(..., replace => true), which keeps its position."));
	target->input = input;
	check_relation(target->relation);
	match_columns(target, use_all);
	return target;
}

void
target_close(Target *target)
{
	relation_close(target->relation, NoLock);
}

/* False if ON CONFLICT cannot find the index by its columns alone. */
static bool
read_key(Relation index, TargetKey *key)
{
	Form_pg_index form = index->rd_index;

	if (!form->indisunique || !form->indisvalid || !form->indimmediate ||
		!heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL) ||
		!heap_attisnull(index->rd_indextuple, Anum_pg_index_indexprs, NULL))
		return false;

	key->count = form->indnkeyatts;
	key->nulls_distinct = !form->indnullsnotdistinct;
	for (int i = 0; i < key->count; i++)
	{
		key->columns[i] = form->indkey.values[i] - 1;
		key->collations[i] = index->rd_indcollation[i];
	}
	return true;
}

TargetKey
target_key(const Target *target)
{
	Relation  relation = target->relation;
	Oid		  primary = pgstream_primary_key_index(relation);
	List	 *indexes = OidIsValid(primary) ? list_make1_oid(primary) : RelationGetIndexList(relation);
	TargetKey key = {0};
	int		  usable = 0;
	ListCell *cell;

	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		usable += read_key(index, &key);
		index_close(index, AccessShareLock);
	}
	if (usable != 1)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("target \"%s\" has no key to merge on", RelationGetRelationName(relation)),
			usable > 1 ?
				errdetail("It has several unique indexes, and no primary key to decide among them.") :
				errdetail("Deferrable constraints, partial indexes and indexes on expressions do not count."),
			errhint("Use a table with a primary key, or write the upsert as the pump's SQL."));

	for (int i = 0; i < key.count; i++)
	{
		if (target->from[key.columns[i]] < 0)
			ereport(
				ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
				errmsg("cannot merge into \"%s\" without a value for its key column \"%s\"",
					   RelationGetRelationName(relation),
					   NameStr(TupleDescAttr(RelationGetDescr(relation), key.columns[i])->attname)),
				errhint(
					"Supply the column with a SELECT over batch, or key the target by columns that the source has."));
	}
	return key;
}
