/* check_source.c: pgstream.check_source(), which says whether a relation can be tailed, and with what guarantee. */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "pgstream/base/object_options.h"
#include "pgstream/source/source.h"

PGDLLEXPORT PG_FUNCTION_INFO_V1(pgstream_check_source);

/* Whatever keeps a source from being tailed is a finding too. */
static List *
failure(const ErrorData *error)
{
	int	 category = ERRCODE_TO_CATEGORY(error->sqlerrcode);
	bool reached = category == ERRCODE_DATA_EXCEPTION || error->sqlerrcode == ERRCODE_DATATYPE_MISMATCH ||
				   error->sqlerrcode == ERRCODE_UNDEFINED_COLUMN ||
				   error->sqlerrcode == ERRCODE_TOO_MANY_COLUMNS;
	Finding *findings = palloc(sizeof(Finding) * 2);

	findings[0] = (Finding){reached ? "columns" : "reachable", false,
							psprintf("%s. %s", error->message, error->hint ? error->hint : ""), false};
	findings[1] = (Finding){"guarantee", false, "None: the source cannot be tailed as it is.", false};
	return list_make2(&findings[0], &findings[1]);
}

Datum
pgstream_check_source(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	MemoryContext  context =
		AllocSetContextCreate(CurrentMemoryContext, "pgstream check_source", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer;
	Options		  options;
	Source		 *source;
	ErrorData	 *error;
	ListCell	 *cell;

	InitMaterializedSRF(fcinfo, 0);
	outer = MemoryContextSwitchTo(context);
	options = options_from_jsonb(PG_GETARG_JSONB_P(1), PLACE_PUMP);
	source = source_open(PG_GETARG_OID(0), &options, (Checkpoint){0});
	error = source_try_ready(source, true);
	foreach(cell, error ? failure(error) : source_inspect(source))
	{
		const Finding *finding = lfirst(cell);
		Datum		   values[] = {CStringGetTextDatum(finding->item), BoolGetDatum(finding->ok),
								   CStringGetTextDatum(finding->detail)};
		bool		   nulls[lengthof(values)] = {0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(context);
	return (Datum) 0;
}
