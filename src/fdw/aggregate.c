/*
 * aggregate.c: leaving count, sum, avg, min and max to the source.
 *
 * The aggregate query stands in for the table, so that its results are fetched
 * and checked as any columns are.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "parser/parse_type.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "pgstream/compat.h"
#include "read.h"

/* Ten more digits than this fit in any source's numbers. */
#define MAX_SUMMED_DIGITS 28

static bool
add_sum(const Deparser *deparser, const Operand *operand, Text *sql)
{
	const char *cast = deparser->described->pushdown->sum_as;
	bool		casts = cast != NULL && *cast != '\0' && operand->column->type_class == CLASS_INTEGER;
	Oid			type;
	int32		typmod;

	parseTypeString(operand->column->local_type, &type, &typmod, PGSTREAM_MISSING_OK);
	if (cast == NULL || (type == NUMERICOID && (typmod < 0 || (typmod - VARHDRSZ) >> 16 > MAX_SUMMED_DIGITS)))
		return false;
	text_add(sql, casts ? "sum(CAST(" : "sum(");
	deparse_value(deparser, operand, sql);
	text_add(sql, casts ? psprintf(" AS %s))", cast) : ")");
	return true;
}

/* "result" starts as a number that is read from its text. */
static bool
add_aggregate(const Deparser *deparser, const Aggref *call, RemoteColumn *result, Text *sql)
{
	const Pushdown *pushdown = deparser->described->pushdown;
	const char	   *name = get_func_name(call->aggfnoid);
	Operand			operand;
	TypeClass		type_class;

	if (call->aggfnoid >= FirstGenbkiObjectId || call->aggkind != AGGKIND_NORMAL || call->aggorder != NIL ||
		call->aggdistinct != NIL || call->aggfilter != NULL || call->aggsplit != AGGSPLIT_SIMPLE)
		return false;
	if (call->aggstar)
	{
		text_addf(sql, "%s(*)", pushdown->count != NULL ? pushdown->count : "");
		return pushdown->count != NULL;
	}
	if (list_length(call->args) != 1 ||
		!deparse_operand(deparser, (Node *) linitial_node(TargetEntry, call->args)->expr, &operand))
		return false;

	type_class = operand.column->type_class;
	if (strcmp(name, "count") == 0)
		name = pushdown->count;
	else if ((strcmp(name, "min") == 0 || strcmp(name, "max") == 0) && type_class != CLASS_TEXT &&
			 type_class != CLASS_OTHER && type_class != CLASS_BINARY)
		*result = *operand.column;
	else if ((type_class != CLASS_INTEGER && type_class != CLASS_DECIMAL) ||
			 (strcmp(name, "sum") != 0 && !(pushdown->native && strcmp(name, "avg") == 0)))
		return false;
	else if (!pushdown->native)
		return add_sum(deparser, &operand, sql);
	if (name == NULL)
		return false;
	text_addf(sql, "%s(", name);
	deparse_value(deparser, &operand, sql);
	text_add_char(sql, ')');
	return true;
}

/* There is no paging through groups, so a driver that buffers gets none. */
static bool
add_group(const Deparser *deparser, Var *var, RemoteColumn *result, Text *sql, Text *group_by)
{
	Operand operand;

	if (paging_is_needed(deparser->described, NO_LIMIT) ||
		!deparse_operand(deparser, (Node *) var, &operand) || !operand.exact ||
		(OidIsValid(var->varcollid) && !get_collation_isdeterministic(var->varcollid)))
		return false;
	*result = *operand.column;
	deparse_value(deparser, &operand, sql);
	text_add(group_by, group_by->length == 0 ? " GROUP BY " : ", ");
	deparse_value(deparser, &operand, group_by);
	return true;
}

RemoteTable *
aggregate_table(const Deparser *deparser, List *outputs, Text *group_by)
{
	const Described *described = deparser->described;
	RemoteTable		*table = palloc0(sizeof(RemoteTable));
	Text			 sql = {0};
	ListCell		*cell;

	table->columns = palloc0(sizeof(RemoteColumn) * list_length(outputs));
	foreach(cell, outputs)
	{
		RemoteColumn *column = &table->columns[table->ncolumns++];

		*column = (RemoteColumn){.type_name = "numeric", .local_type = "numeric", .scale = -1};
		column->type_class = described->pushdown->native ? CLASS_OTHER : CLASS_DECIMAL;
		text_add(&sql, sql.length == 0 ? "SELECT " : ", ");
		if (IsA(lfirst(cell), Aggref) ? !add_aggregate(deparser, lfirst(cell), column, &sql) :
										!add_group(deparser, lfirst(cell), column, &sql, group_by))
			return NULL;
		column->name = psprintf("result %d", table->ncolumns);
		text_add(&sql, " AS ");
		described->relation->dialect->quote_name(&sql, column->name);
	}
	text_add(&sql, " FROM ");
	dialect_quote_table(described->relation->dialect, &sql, described->table);
	table->query = sql.data;
	return table;
}

/* The grouping columns, then the aggregates.  NIL if the query needs anything else of the table. */
static List *
find_outputs(List *groups, List *expressions)
{
	List	 *outputs = list_concat_unique(NIL, groups);
	ListCell *cell;

	foreach(cell, groups)
	{
		if (!IsA(lfirst(cell), Var))
			return NIL;
	}
	foreach(cell, pull_var_clause((Node *) expressions, PVC_INCLUDE_AGGREGATES | PVC_INCLUDE_PLACEHOLDERS))
	{
		if (IsA(lfirst(cell), Aggref))
			outputs = list_append_unique(outputs, lfirst(cell));
		else if (!list_member(groups, lfirst(cell)))
			return NIL;
	}
	return outputs;
}

void
aggregate_add_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
					void *extra)
{
	PlannedTable *planned = input->fdw_private;
	Query		 *query = root->parse;
	List		 *groups;
	List		 *outputs;
	Deparser	  deparser;
	double		  rows;
	Cost		  cost;

	/* A condition with no columns is tested above the scan, and so would be lost. */
	if (stage != UPPERREL_GROUP_AGG || input->reloptkind != RELOPT_BASEREL || planned == NULL ||
		!planned->all_exact || root->hasPseudoConstantQuals || query->groupingSets != NIL ||
		!bms_is_empty(input->lateral_relids) || !planned_can_push(planned))
		return;
	groups = get_sortgrouplist_exprs(query->groupClause, root->processed_tlist);
	outputs = find_outputs(groups, list_make2(output->reltarget->exprs, query->havingQual));
	if (outputs == NIL)
		return;
	deparser = planned_deparser(planned);
	if (aggregate_table(&deparser, outputs, &(Text){0}) == NULL)
		return;

	rows = groups != NIL ? estimate_num_groups(root, groups, input->rows, NULL, NULL) : 1;
	cost = ROUND_TRIP_COST + planned->search + input->rows * cpu_operator_cost + rows * TRANSFER_COST / 2;
	output->fdw_private = planned;
	add_path(output, (Path *) pgstream_upper_path(root, output, rows, cost, cost, outputs));
}
