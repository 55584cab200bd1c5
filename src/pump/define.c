/* define.c: create_pump and drop_pump. */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "define.h"
#include "pgstream/base/object_options.h"
#include "pgstream/base/transaction.h"
#include "pgstream/base/workers.h"

#define MAX_NAME_BYTES 200

PGDLLEXPORT PG_FUNCTION_INFO_V1(pgstream_create_pump);
PGDLLEXPORT PG_FUNCTION_INFO_V1(pgstream_drop_pump);

static void
warn_of_risks(const Pump *pump, Source *source)
{
	ListCell *cell;

	foreach(cell, source_inspect(source))
	{
		const Finding *finding = lfirst(cell);

		if (finding->risks_rows)
			ereport(WARNING, errmsg("pump \"%s\" cannot promise every row exactly once", pump->name),
					errdetail_internal("%s", finding->detail),
					errhint("pgstream.check_source() lists what the guarantee depends on."));
	}
}

const char *
pump_check(const Pump *pump, Checkpoint from, bool whole)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pgstream pump check", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(context);
	const char	 *position = from.position;
	SavedUser	  saved = user_become(pump->owner, pump->search_path);
	Source		 *source = source_open(pump->source, &pump->options, from);
	SinkSpec	  spec = pump_sink_spec(pump);
	ErrorData	 *fault;

	if (whole)
		sink_check(&spec, source->desc);
	fault = source_try_ready(source, false);
	if (fault != NULL)
		ereport(WARNING, errcode(fault->sqlerrcode),
				errmsg("could not check the source of pump \"%s\": %s", pump->name, fault->message),
				errdetail("Once started, the pump keeps trying."),
				fault->hint ? errhint("%s", fault->hint) : 0);
	else if (whole)
		warn_of_risks(pump, source);
	if (fault == NULL && position != NULL)
		position = MemoryContextStrdup(outer, source_take(source)->end.position);

	user_restore(saved);
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(context);
	return position;
}

static Pump
from_arguments(FunctionCallInfo fcinfo)
{
	Pump pump = {.name = text_to_cstring(PG_GETARG_TEXT_PP(0)), .owner = GetUserId(), .options_json = "{}"};

	pump.source = PG_ARGISNULL(1) ? InvalidOid : PG_GETARG_OID(1);
	pump.target = PG_ARGISNULL(2) ? InvalidOid : PG_GETARG_OID(2);
	pump.has_target = OidIsValid(pump.target);
	pump.sql = PG_ARGISNULL(3) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(3));
	pump.search_path = pstrdup(namespace_search_path);
	if (!PG_ARGISNULL(4))
	{
		Jsonb *options = PG_GETARG_JSONB_P(4);

		pump.options = options_from_jsonb(options, PLACE_PUMP);
		pump.options_json = JsonbToCString(NULL, &options->root, (int) VARSIZE(options));
	}

	if (pump.name[0] == '\0' || strlen(pump.name) > MAX_NAME_BYTES)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("invalid name for a pump"),
				errhint("Use 1 to %d bytes.", MAX_NAME_BYTES));
	if (!OidIsValid(pump.source) || (!pump.has_target && pump.sql == NULL))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a pump needs a source, and somewhere to put its rows"),
				errhint("Give \"source\", and \"target\", \"sql\" or both."));
	source_check_access(pump.source);
	if (get_rel_persistence(pump.source) == RELPERSISTENCE_TEMP)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("cannot pump from a temporary table"),
				errhint("Use an ordinary table."));
	if (pump.source == pump.target && pump.sql == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("cannot copy a table into itself"),
				errhint("Name another target."));
	return pump;
}

/* A source that was dropped may be replaced; the position's guard then checks that it fits. */
static void
take_over(Pump *pump, const Pump *old)
{
	if (old->checkpoint.guard != NULL && OidIsValid(old->source) && old->source != pump->source)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot change the source of pump \"%s\", which has a position in it", pump->name),
				errhint("Drop the pump and create it again."));
	pump_check_owner(old);
	pump->id = old->id;
	pump->owner = old->owner;
}

/* A position that a user gave yields only to another source, or to a new value of "start". */
static bool
keeps_position(const Pump *pump, const Pump *old)
{
	const char *start = option_text(&pump->options, OPT_START);

	if (old->checkpoint.guard != NULL)
		return true;
	return (old->source == pump->source || !OidIsValid(old->source)) &&
		   (start == NULL || str_same(start, option_text(&old->options, OPT_START)));
}

Datum
pgstream_create_pump(PG_FUNCTION_ARGS)
{
	Pump	   *old = store_find(fcinfo, true, true);
	Pump		pump = from_arguments(fcinfo);
	Checkpoint	from = {option_text(&pump.options, OPT_START), NULL};
	const char *position;
	bool		kept;

	if (old != NULL && !PG_ARGISNULL(5) && PG_GETARG_BOOL(5))
		take_over(&pump, old);
	else
		store_insert(&pump);

	kept = old != NULL && keeps_position(&pump, old);
	if (kept)
		from = old->checkpoint;
	position = pump_check(&pump, from, true);

	if (old != NULL)
		store_replace(&pump);
	if (old != NULL && old->wanted)
		workers_wake_at_commit(pump.owner);

	/* Even to no position: a first batch from the old source may be in flight, and must not save its own. */
	if (!kept)
		store_seek(&pump, position);
	PG_RETURN_VOID();
}

Datum
pgstream_drop_pump(PG_FUNCTION_ARGS)
{
	Pump *pump = store_find(fcinfo, true, !PG_ARGISNULL(1) && PG_GETARG_BOOL(1));

	if (pump == NULL)
	{
		ereport(NOTICE,
				errmsg("pump \"%s\" does not exist, skipping", text_to_cstring(PG_GETARG_TEXT_PP(0))));
		PG_RETURN_VOID();
	}
	store_delete(pump);
	if (pump->wanted)
		workers_wake_at_commit(pump->owner);
	PG_RETURN_VOID();
}
