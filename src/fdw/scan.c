/*
 * scan.c: the wrapper's handler, and a plain scan of a foreign table.
 *
 * A scan fetches the columns that the query uses, as they arrive, and leaves
 * every condition to the local server.  It moves no position.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "discover.h"
#include "pgstream/compat.h"
#include "pgstream/remote/projection.h"

#define BUFFER_BYTES ((size_t) 256 * 1024)
#define STARTUP_COST 100.0
#define ROW_COST 0.02
#define ASSUMED_ROWS 1000.0

typedef struct RemoteScan
{
	RemoteRelation *relation;
	Bitmapset	   *unwanted;
	MemoryContext	context;	/* of one pass over the table */
	Projection	   *projection; /* NULL before the first pass */
	const char	   *sql;
	RemoteCall	   *call; /* NULL before the first row */
	Rows			rows;
	size_t			offset;
} RemoteScan;

PGDLLEXPORT PG_FUNCTION_INFO_V1(pgstream_fdw_handler);

static void
estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	if (rel->tuples < 0)
		rel->tuples = ASSUMED_ROWS;
	set_baserel_size_estimates(root, rel);
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	Cost total = STARTUP_COST + rel->tuples * (ROW_COST + rel->baserestrictcost.per_tuple);

	add_path(rel, (Path *) pgstream_scan_path(root, rel, STARTUP_COST, total));
}

/* The plan's private list holds the numbers of the columns that nothing reads. */
static ForeignScan *
make_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path, List *targets, List *clauses,
		  Plan *outer)
{
	List	  *conditions = extract_actual_clauses(clauses, false);
	Bitmapset *used = NULL;
	List	  *unwanted = NIL;

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &used);
	pull_varattnos((Node *) conditions, rel->relid, &used);
	for (int number = 1; number <= rel->max_attr; number++)
	{
		if (!bms_is_member(number - FirstLowInvalidHeapAttributeNumber, used) &&
			!bms_is_member(-FirstLowInvalidHeapAttributeNumber, used))
			unwanted = lappend_int(unwanted, number);
	}
	return make_foreignscan(targets, conditions, rel->relid, NIL, unwanted, NIL, NIL, outer);
}

static void
begin_scan(ForeignScanState *node, int flags)
{
	ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	Oid			 view_owner = pgstream_scan_user(plan, node->ss.ps.state);
	RemoteScan	*scan;
	ListCell	*cell;
	Oid			 user;
	int			 security;

	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
		return;
	scan = palloc0(sizeof(RemoteScan));
	scan->context = AllocSetContextCreate(CurrentMemoryContext, "pgstream scan", ALLOCSET_DEFAULT_SIZES);
	foreach(cell, plan->fdw_private)
		scan->unwanted = bms_add_member(scan->unwanted, lfirst_int(cell));

	/* Under a view, the user mapping is that of the view's owner. */
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(OidIsValid(view_owner) ? view_owner : user,
						   security | SECURITY_LOCAL_USERID_CHANGE);
	scan->relation = remote_relation(RelationGetRelid(node->ss.ss_currentRelation), NULL);
	SetUserIdAndSecContext(user, security);
	node->fdw_state = scan;
}

static void
write_query(RemoteScan *scan)
{
	MemoryContext outer = MemoryContextSwitchTo(MemoryContextGetParent(scan->context));
	RemoteTable	 *table = describe_now(scan->relation);
	Projection	 *projection = projection_create(scan->relation, table, scan->unwanted);
	Text		  sql = {0};

	if (projection->nfields == 0)
		(void) projection_add(projection, "1", (WireField){WIRE_INT8, INT4OID});
	projection_select(projection, table, &sql);
	scan->projection = projection;
	scan->sql = sql.data;
	MemoryContextSwitchTo(outer);
}

static void
start_reading(RemoteScan *scan)
{
	MemoryContext outer;

	if (scan->projection == NULL)
		write_query(scan);
	outer = MemoryContextSwitchTo(scan->context);
	scan->rows = (Rows){0};
	scan->offset = 0;
	scan->call = remote_call_rows(scan->relation->server, scan->sql, scan->projection->fields,
								  scan->projection->nfields, &scan->rows, BUFFER_BYTES);
	(void) remote_call_in_transaction(scan->call, false);
	MemoryContextSwitchTo(outer);
}

static TupleTableSlot *
next_row(ForeignScanState *node)
{
	RemoteScan	   *scan = node->fdw_state;
	TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);

	if (scan->call == NULL)
		start_reading(scan);
	while (scan->offset == scan->rows.bytes.length)
	{
		if (remote_call_is_done(scan->call))
			return slot;
		scan->rows.bytes.length = scan->offset = 0;
		scan->rows.count = 0;
		remote_call_wait(scan->call);
	}
	projection_decode(scan->projection, projection_split(scan->projection, &scan->rows, &scan->offset),
					  slot->tts_values, slot->tts_isnull);
	return ExecStoreVirtualTuple(slot);
}

static void
stop_reading(ForeignScanState *node)
{
	RemoteScan *scan = node->fdw_state;

	if (scan == NULL)
		return;
	MemoryContextReset(scan->context);
	scan->call = NULL;
}

Datum
pgstream_fdw_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	routine->GetForeignRelSize = estimate_size;
	routine->GetForeignPaths = add_paths;
	routine->GetForeignPlan = make_plan;
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = next_row;
	routine->ReScanForeignScan = stop_reading;
	routine->EndForeignScan = stop_reading;
	routine->ImportForeignSchema = import_foreign_schema;
	PG_RETURN_POINTER(routine);
}
