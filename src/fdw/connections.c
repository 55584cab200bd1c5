/* connections.c: listing and closing the connections that this session keeps. */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"

#include "pgstream/base/object_options.h"
#include "pgstream/remote/remote.h"

PGDLLEXPORT PG_FUNCTION_INFO_V1(pgstream_connections);
PGDLLEXPORT PG_FUNCTION_INFO_V1(pgstream_disconnect);

Datum
pgstream_connections(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell	  *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, remote_connections())
	{
		const ConnectionInfo *info = lfirst(cell);
		Datum values[] = {CStringGetTextDatum(info->server), CStringGetTextDatum(info->address),
						  BoolGetDatum(info->in_transaction), BoolGetDatum(info->closing)};
		bool  nulls[lengthof(values)] = {0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

/* Counts the connections that are closed now, or will be when the transaction ends. */
Datum
pgstream_disconnect(PG_FUNCTION_ARGS)
{
	Oid		  serverid = PG_ARGISNULL(0) ? InvalidOid : server_to_use(text_to_cstring(PG_GETARG_TEXT_PP(0)));
	int32	  count = 0;
	ListCell *cell;

	foreach(cell, remote_connections())
		count += !OidIsValid(serverid) || ((ConnectionInfo *) lfirst(cell))->serverid == serverid;
	remote_disconnect(serverid);
	PG_RETURN_INT32(count);
}
