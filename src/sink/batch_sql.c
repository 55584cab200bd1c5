/* batch_sql.c: parsing SQL over the relation "batch".  Nothing here plans or runs it. */
#include "postgres.h"

#include "executor/executor.h"
#include "parser/analyze.h"
#include "parser/parser.h"

#include "batch_sql.h"

EphemeralNamedRelation
batch_relation(TupleDesc desc, int64 count, Tuplestorestate *rows)
{
	EphemeralNamedRelation batch = palloc0(sizeof(EphemeralNamedRelationData));

	batch->md.name = BATCH_NAME;
	batch->md.tupdesc = desc;
	batch->md.enrtype = ENR_NAMED_TUPLESTORE;
	batch->md.enrtuples = (double) count;
	batch->reldata = rows;
	return batch;
}

/* An error's position is in the pump's SQL, and not in the client's statement. */
static void
point_into_sql(void *sql)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(sql);
	}
}

static List *
parse(const char *sql)
{
	ErrorContextCallback context = {
		.previous = error_context_stack, .callback = point_into_sql, .arg = unconstify(char *, sql)};
	List *parsed;

	error_context_stack = &context;
	parsed = raw_parser(sql, RAW_PARSE_DEFAULT);
	error_context_stack = context.previous;
	return parsed;
}

static bool
is_allowed(const Node *statement)
{
	const SelectStmt *select;

	if (!IsA(statement, SelectStmt))
		return IsA(statement, InsertStmt) || IsA(statement, UpdateStmt) || IsA(statement, DeleteStmt) ||
			   IsA(statement, MergeStmt);

	/* INTO belongs to the first branch of a set operation. */
	select = (const SelectStmt *) statement;
	while (select->op != SETOP_NONE)
		select = select->larg;
	return select->intoClause == NULL;
}

List *
batch_sql_split(const char *sql)
{
	List	 *parsed = parse(sql);
	List	 *statements = NIL;
	ListCell *cell;

	if (parsed == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the pump's SQL holds no statement"),
				errhint("Give a statement over the relation batch, or only a target."));

	foreach(cell, parsed)
	{
		RawStmt		   *raw = lfirst_node(RawStmt, cell);
		BatchStatement *statement = palloc(sizeof(BatchStatement));
		const char	   *start = sql + raw->stmt_location;

		if (!is_allowed(raw->stmt))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("statement %d of the pump's SQL is not allowed", foreach_current_index(cell) + 1),
					errhint("Use only INSERT, UPDATE, DELETE, MERGE, and SELECT without INTO."));

		/* A length of 0 means all the rest. */
		statement->text = raw->stmt_len > 0 ? pnstrdup(start, raw->stmt_len) : start;
		statement->is_select = IsA(raw->stmt, SelectStmt);
		statements = lappend(statements, statement);
	}
	return statements;
}

static void
report_not_a_query(void)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("the SQL of a pump with a target must be one SELECT that changes no table"),
			errhint("Leave out the target to run other statements."));
}

const char *
batch_sql_query(const char *sql)
{
	List				 *statements = batch_sql_split(sql);
	const BatchStatement *first = linitial(statements);

	if (list_length(statements) > 1 || !first->is_select)
		report_not_a_query();
	return first->text;
}

TupleDesc
batch_sql_describe(const char *query, TupleDesc batch)
{
	ErrorContextCallback context = {
		.previous = error_context_stack, .callback = point_into_sql, .arg = unconstify(char *, query)};
	RawStmt	   *raw = linitial_node(RawStmt, parse(query));
	ParseState *state = make_parsestate(NULL);
	Query	   *analyzed;

	state->p_sourcetext = query;
	state->p_resolve_unknowns = false;
	state->p_queryEnv = create_queryEnv();
	register_ENR(state->p_queryEnv, batch_relation(batch, 1, NULL));

	error_context_stack = &context;
	analyzed = transformTopLevelStmt(state, raw);
	error_context_stack = context.previous;
	free_parsestate(state);

	if (analyzed->hasModifyingCTE)
		report_not_a_query();
	return ExecCleanTypeFromTL(analyzed->targetList);
}
