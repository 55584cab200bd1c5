/* store.c: reading and writing the pump tables. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "pgstream/base/catalog.h"
#include "pgstream/base/object_options.h"
#include "pgstream/core/position.h"
#include "store.h"

/* pgstream.progress keeps this many batches of each pump, and positions up to this long in full. */
#define KEPT_BATCHES "100"
#define KEPT_POSITION_BYTES 256

Pump *
store_load(int32 id)
{
	TextRows row = catalog_query(
		"SELECT p.name, p.owner::oid, p.source::oid, p.target::oid, p.has_target, p.sql, p.options,"
		" p.search_path, p.revision, o.position, o.guard, o.version, o.format, c.run, w.pump IS NOT NULL, c.quit_at_eof,"
		" s.state = 'retrying'"
		" FROM pgstream.pump p JOIN pgstream.pump_position o ON o.pump = p.id"
		" LEFT JOIN pgstream.pump_control c ON c.pump = p.id"
		" LEFT JOIN pgstream.pump_status s ON s.pump = p.id AND s.run = c.run"
		" LEFT JOIN pgstream.pump_wanted w ON w.pump = p.id WHERE p.id = $1::int",
		catalog_int(id));
	Pump *pump;

	if (row.nrows == 0)
		return NULL;
	pump = palloc(sizeof(Pump));
	*pump = (Pump){
		.id = id,
		.name = text_rows_get(&row, 0, 0),
		.owner = (Oid) text_rows_int(&row, 0, 1),
		.source = (Oid) text_rows_int(&row, 0, 2),
		.target = (Oid) text_rows_int(&row, 0, 3),
		.has_target = text_rows_bool(&row, 0, 4),
		.sql = text_rows_get(&row, 0, 5),
		.options_json = text_rows_get(&row, 0, 6),
		.search_path = text_rows_get(&row, 0, 7),
		.revision = text_rows_int(&row, 0, 8),
		.checkpoint = {text_rows_get(&row, 0, 9), text_rows_get(&row, 0, 10)},
		.version = text_rows_int(&row, 0, 11),
		.run = text_rows_int(&row, 0, 13),
		.wanted = text_rows_bool(&row, 0, 14),
		.quit_at_eof = text_rows_bool(&row, 0, 15),
		.retrying = text_rows_bool(&row, 0, 16),
	};
	if (text_rows_int(&row, 0, 12) > POSITION_FORMAT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the position of pump \"%s\" was saved by a later version of pgstream", pump->name),
				errhint("Install that version."));
	pump->options = options_from_jsonb(
		DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(pump->options_json))), PLACE_PUMP);
	return pump;
}

Pump *
store_find(FunctionCallInfo fcinfo, bool lock, bool missing_ok)
{
	const char *name = PG_ARGISNULL(0) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(0));
	TextRows	found = catalog_query("SELECT id, owner::oid FROM pgstream.pump WHERE name = $1", name);
	Pump	   *pump = NULL;

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("a pump's name cannot be NULL"),
				errhint("Give its name."));
	if (found.nrows > 0 && !has_privs_of_role(GetUserId(), (Oid) text_rows_int(&found, 0, 1)))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("pump \"%s\" belongs to another role", name),
				errhint("Use it as a member of that role, or choose another name."));
	if (found.nrows > 0 && lock)
		(void) catalog_query("SELECT FROM pgstream.pump WHERE id = $1::int FOR NO KEY UPDATE",
							 text_rows_get(&found, 0, 0));
	if (found.nrows > 0)
		pump = store_load((int32) text_rows_int(&found, 0, 0));
	if (pump == NULL && !missing_ok)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("pump \"%s\" does not exist", name),
				errhint("pgstream.pumps lists yours."));
	return pump;
}

static const char *
optional_oid(Oid oid)
{
	return OidIsValid(oid) ? catalog_int(oid) : NULL;
}

void
store_insert(Pump *pump)
{
	TextRows row = catalog_query(
		"INSERT INTO pgstream.pump (name, owner, source, target, has_target, sql, options, search_path)"
		" VALUES ($1, $2::oid, $3::oid, $4::oid, $4 IS NOT NULL, $5, $6::jsonb, $7) ON CONFLICT (name) DO NOTHING RETURNING id",
		pump->name, catalog_int(pump->owner), catalog_int(pump->source), optional_oid(pump->target),
		pump->sql, pump->options_json, pump->search_path);

	if (row.nrows == 0)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT), errmsg("pump \"%s\" already exists", pump->name),
				errhint("Pass replace => true to change it and keep its position."));
	pump->id = (int32) text_rows_int(&row, 0, 0);
	(void) catalog_query("INSERT INTO pgstream.pump_position (pump, format) VALUES ($1::int, $2::int)",
						 catalog_int(pump->id), catalog_int(POSITION_FORMAT));
}

void
store_replace(const Pump *pump)
{
	(void) catalog_query(
		"UPDATE pgstream.pump SET source = $2::oid, target = $3::oid, has_target = $3 IS NOT NULL, sql = $4,"
		" options = $5::jsonb, search_path = $6, revision = revision + 1 WHERE id = $1::int",
		catalog_int(pump->id), catalog_int(pump->source), optional_oid(pump->target), pump->sql,
		pump->options_json, pump->search_path);
}

/* The position goes first: that waits for a batch that is committing, and keeps any other from doing so. */
void
store_delete(const Pump *pump)
{
	const char *id = catalog_int(pump->id);

	(void) catalog_query("DELETE FROM pgstream.pump_position WHERE pump = $1::int", id);
	(void) catalog_query("WITH b AS (DELETE FROM pgstream.pump_batch WHERE pump = $1::int),"
						 " s AS (DELETE FROM pgstream.pump_status WHERE pump = $1::int),"
						 " c AS (DELETE FROM pgstream.pump_control WHERE pump = $1::int)"
						 " DELETE FROM pgstream.pump WHERE id = $1::int",
						 id);
}

void
store_seek(const Pump *pump, const char *position)
{
	(void) catalog_query(
		"UPDATE pgstream.pump_position SET version = version + 1, format = $2::int, position = $3, guard = NULL WHERE pump = $1::int",
		catalog_int(pump->id), catalog_int(POSITION_FORMAT), position);
}

int64
store_new_run(const Pump *pump, bool background, bool quit_at_eof)
{
	TextRows row = catalog_query(
		"INSERT INTO pgstream.pump_control AS c VALUES ($1::int, 1, $2::bool, $3::bool) ON CONFLICT (pump)"
		" DO UPDATE SET run = c.run + 1, background = $2::bool, quit_at_eof = $3::bool RETURNING run",
		catalog_int(pump->id), catalog_bool(background), catalog_bool(quit_at_eof));

	return text_rows_int(&row, 0, 0);
}

static const char *
kept_position(const char *position, const char *brief)
{
	return position == NULL || strlen(position) <= KEPT_POSITION_BYTES ? position : brief;
}

static char *
time_text(TimestampTz time)
{
	return pstrdup(timestamptz_to_str(time));
}

bool
store_checkpoint(const Pump *pump, const Batch *batch, int64 written, const char *brief_start, int64 write_ms)
{
	const char *id = catalog_int(pump->id);
	const char *read = catalog_int(batch->count);
	TextRows	saved = catalog_query(
		   "UPDATE pgstream.pump_position SET version = version + 1, format = $3::int, position = $4, guard = $5,"
			  " batches = batches + sign($6::bigint)::int, rows_read = rows_read + $6::bigint, rows_written = rows_written + $7::bigint,"
			  " last_batch_at = CASE WHEN $6::bigint > 0 THEN clock_timestamp() ELSE last_batch_at END"
			  " WHERE pump = $1::int AND version = $2::bigint RETURNING batches % " KEPT_BATCHES,
		   id, catalog_int(pump->version), catalog_int(POSITION_FORMAT), batch->end.position, batch->end.guard,
		   read, catalog_int(written));

	if (saved.nrows > 0 && batch->count > 0)
		(void) catalog_query(
			"INSERT INTO pgstream.pump_batch VALUES ($1::int, $2::int, $3::timestamptz, clock_timestamp(), $4::bigint, $5::bigint,"
			" $6::bigint, $7::bigint, $8::bigint, $9, $10) ON CONFLICT (pump, slot) DO UPDATE SET"
			" (started_at, ended_at, rows_read, bytes, rows_written, read_ms, write_ms, start_position, end_position) ="
			" (excluded.started_at, excluded.ended_at, excluded.rows_read, excluded.bytes, excluded.rows_written,"
			" excluded.read_ms, excluded.write_ms, excluded.start_position, excluded.end_position)",
			id, text_rows_get(&saved, 0, 0), time_text(batch->started_at), read, catalog_int(batch->bytes),
			catalog_int(written), catalog_int(batch->read_ms), catalog_int(write_ms),
			kept_position(pump->checkpoint.position, brief_start),
			kept_position(batch->end.position, batch->brief_end));
	return saved.nrows > 0;
}

/* The lock on the position keeps a status from outliving a pump that is being dropped. */
void
store_status(int32 id, int64 run, const char *state, const char *error)
{
	(void) catalog_query(
		"INSERT INTO pgstream.pump_status AS s"
		" SELECT pump, $2::bigint, $3, $4, CASE WHEN $4 IS NOT NULL THEN clock_timestamp() END"
		" FROM pgstream.pump_position WHERE pump = $1::int FOR KEY SHARE"
		" ON CONFLICT (pump) DO UPDATE SET run = excluded.run, state = excluded.state,"
		" last_error = coalesce(excluded.last_error, s.last_error), last_error_at = coalesce(excluded.last_error_at, s.last_error_at)",
		catalog_int(id), catalog_int(run), state, error);
}

const char *
store_state(int32 id)
{
	TextRows row =
		catalog_query("SELECT state FROM pgstream.pump_state WHERE pump = $1::int", catalog_int(id));

	return row.nrows > 0 ? text_rows_get(&row, 0, 0) : NULL;
}

void
pump_check_owner(const Pump *pump)
{
	if (!SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(pump->owner)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("the owner of pump \"%s\" has been dropped", pump->name),
				errhint("Drop the pump, and create it again with its position as \"start\"."));
}

SinkSpec
pump_sink_spec(const Pump *pump)
{
	if (pump->has_target && !OidIsValid(pump->target))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("the target has been dropped"),
				errhint("Create it again, then call create_pump with replace => true."));
	return (SinkSpec){pump->target, pump->sql, option_is(&pump->options, OPT_MODE, "merge")};
}
