/* keyed_inspect.c: what a user should know before trusting a keyed tail. */
#include "postgres.h"

#include "keyed.h"

typedef enum Verdict
{
	FINE,
	SLOW,
	RISKY
} Verdict;

static void
note(List **findings, const char *item, Verdict verdict, const char *detail)
{
	Finding *finding = palloc(sizeof(Finding));

	*finding = (Finding){item, verdict == FINE, detail, verdict == RISKY};
	*findings = lappend(*findings, finding);
}

/* NULL if there is none. */
static const char *
cache_risk(const RemoteColumn *column)
{
	if (column->sequence_cache <= 1)
		return NULL;
	return psprintf(
		"The sequence of column \"%s\" has CACHE %lld, so a session can use a low key at any later time; set CACHE 1.",
		column->name, (long long) column->sequence_cache);
}

const char *
keyed_null_warning(const Keyed *keyed)
{
	return psprintf(
		"source \"%s\" has rows with NULL in column \"%s\", which are not delivered; give them a new value, or add a column that is never NULL to \"query_col\"",
		keyed->relation->name, keyed->keys[0].column->name);
}

const char *
keyed_unread_warning(const Keyed *keyed)
{
	Text unread = {0};

	for (int i = 0; i < keyed->table->ncolumns; i++)
	{
		const char *name = keyed->table->columns[i].name;

		if (str_find_name(keyed->relation->remote_columns, keyed->relation->desc->natts, name) < 0)
			text_addf(&unread, "%s\"%s\"", unread.length > 0 ? ", " : "", name);
	}
	if (unread.length == 0)
		return NULL;
	return psprintf(
		"the columns of source \"%s\" have changed, and these are not read: %s; add any that you want to the foreign table and the target",
		keyed->relation->name, unread.data);
}

/* Such a risk may have arisen since the pump was created, or the source may have been down then. */
const char *
keyed_risk_warning(const Keyed *keyed)
{
	const char *risk = keyed->visibility.fence ? keyed->visibility.hazard : keyed->visibility.fence_note;

	for (int i = 0; risk == NULL && i < keyed->tail.ntracks; i++)
		risk =
			keyed->keys[i].column->hazard ? keyed->keys[i].column->hazard : cache_risk(keyed->keys[i].column);
	return risk ? psprintf("rows of source \"%s\" can be lost. %s", keyed->relation->name, risk) : NULL;
}

static const TextRows *
ask_now(const Keyed *keyed, const Text *sql)
{
	RemoteCall *call = remote_call_text(keyed->relation->server, sql->data);

	remote_call_wait(call);
	return remote_call_results(call);
}

/* "sql" selects one item, and has no FROM clause yet. */
static const TextRows *
ask_item(const Keyed *keyed, Text *sql)
{
	dialect_from_nothing(keyed->relation->dialect, sql);
	return ask_now(keyed, sql);
}

/* NULL if there is no key. */
static const char *
ask_newest(const Keyed *keyed, const KeyColumn *key)
{
	Text sql = {0};

	text_add(&sql, "SELECT ");
	keyed_add_highest(keyed, key, (Bound){.side = SIDE_END}, &sql);
	return text_rows_get(ask_item(keyed, &sql), 0, 0);
}

static const TextRows *
ask_state(const Keyed *keyed, const KeyColumn *key)
{
	Text sql = {0};

	keyed->relation->dialect->state_sql(&sql, keyed->table, key->column, &keyed->visibility);
	return ask_now(keyed, &sql);
}

/* Rows that are ahead by hours most often come from writers in another zone. */
static void
inspect_clock(const Keyed *keyed, const KeyColumn *key, List **findings)
{
	const char *newest = ask_newest(keyed, key);
	KeyColumn	probe = {.type = key->type, .tick = key->tick};

	if (newest == NULL)
		return;
	keyed_read_clock(keyed, &probe, ask_state(keyed, key));
	if (key_compare(keyed_parse_key(keyed, key, newest), probe.seen.clock.key) > 0)
		note(findings, "clock", SLOW,
			 psprintf(
				 "Column \"%s\" reaches %s, and rows dated after the source's clock wait for their time%s.",
				 key->column->name, newest,
				 key->type == KEY_TIMESTAMPTZ ? "" : "; if its writers use another zone, set time_zone"));
}

static void
inspect_counter(const Keyed *keyed, const KeyColumn *key, List **findings)
{
	const RemoteColumn *column = key->column;
	const char		   *cached = cache_risk(column);
	const char		   *counter;
	const char		   *newest;

	if (cached != NULL)
	{
		note(findings, "sequence", RISKY, cached);
		return;
	}

	/* The key first, so that rows which come meanwhile raise only the counter. */
	newest = ask_newest(keyed, key);
	counter = text_rows_get(ask_state(keyed, key), 0, STATE_COUNTER);

	if (counter == NULL)
		note(
			findings, "sequence", FINE,
			psprintf(
				"The sequence of column \"%s\" cannot be read, so a key written by hand far above it would hide later rows; grant SELECT on the sequence to rule that out.",
				column->name));
	else if (newest != NULL &&
			 key_compare(keyed_parse_key(keyed, key, newest), keyed_parse_key(keyed, key, counter)) > 0)
		note(
			findings, "sequence", SLOW,
			psprintf(
				"Column \"%s\" reaches %s, but its sequence only %s; keys above it never settle, and may fill remember_limit. Move it with setval.",
				column->name, newest, counter));
	else
		note(findings, "sequence", FINE,
			 psprintf("The sequence of column \"%s\" gives keys in order, and caps the mark.", column->name));
}

static void
inspect_key(const Keyed *keyed, const KeyColumn *key, List **findings)
{
	const RemoteColumn *column = key->column;

	if (key->type != KEY_NUMBER)
		note(findings, "query_col", FINE,
			 psprintf("Column \"%s\" (%s) follows inserts, and updates that set it to the current time.",
					  column->name, column->type_name));
	else
		note(findings, "query_col", FINE,
			 psprintf("Column \"%s\" (%s) follows inserts%s.", column->name, column->type_name,
					  column->serial ? "" : ", as long as its writers draw keys in rising order"));

	if (key->type != KEY_NUMBER && keyed->relation->dialect->key_column != NULL)
		note(
			findings, "index", SLOW,
			psprintf(
				"No index can serve column \"%s\", so every poll reads the whole table; tail a large one by an integer.",
				column->name));
	else if (column->indexed)
		note(findings, "index", FINE, psprintf("Column \"%s\" leads an index.", column->name));
	else if (keyed->table->is_view)
		note(findings, "index", FINE,
			 psprintf("The source is not a table; make sure that an index serves column \"%s\".",
					  column->name));
	else
		note(findings, "index", SLOW,
			 psprintf("No index starts with column \"%s\", so every poll reads the whole table; create one.",
					  column->name));

	if (key->type != KEY_NUMBER)
		inspect_clock(keyed, key, findings);
	if (column->hazard != NULL)
		note(findings, "sequence", RISKY, column->hazard);
	else if (column->sequence != NULL)
		inspect_counter(keyed, key, findings);
}

static void
inspect_rows(const Keyed *keyed, List **findings)
{
	Text sql = {0};

	text_add(&sql, "SELECT ");
	if (keyed_add_null_test(keyed, &sql) && text_rows_bool(ask_item(keyed, &sql), 0, 0))
		note(
			findings, "nulls", RISKY,
			psprintf(
				"Some rows have NULL in column \"%s\", and are not delivered; give them a new value, or add a column that is never NULL to query_col.",
				keyed->keys[0].column->name));
	else
		note(findings, "nulls", FINE, "Every row has a key.");

	if (keyed->hashes && keyed->nidentity == 0)
		note(
			findings, "identity", RISKY,
			"The source has no primary key, so a row that changes before its key has settled arrives twice; set key_columns to columns that identify a row.");
	else
		note(findings, "identity", FINE, "Rows can be told apart.");
}

static bool
has_time_key(const Keyed *keyed)
{
	for (int i = 0; i < keyed->tail.ntracks; i++)
	{
		if (keyed->keys[i].type != KEY_NUMBER)
			return true;
	}
	return false;
}

static const char *
promise(const Keyed *keyed, double settle)
{
	if (keyed->visibility.time_limit != NULL && has_time_key(keyed))
		return psprintf(
			"Exactly once, except that the rows of a transaction that stays open for over %s can be lost.",
			keyed->visibility.time_limit);
	return psprintf(
		"Exactly once, however long a transaction stays open, if it shows as open within settle_time (%gs) of drawing a key.",
		settle);
}

static void
inspect_fence(const Keyed *keyed, double settle, List **findings)
{
	const Visibility *visibility = &keyed->visibility;

	if (!visibility->fence && !keyed->self_fenced)
		note(findings, "fence", RISKY,
			 psprintf(
				 "Rows of a transaction that stays open for longer than settle_time (%gs) can be lost. %s",
				 settle, visibility->fence_note));
	else if (has_time_key(keyed) && visibility->clock_note != NULL)
		note(findings, "fence", FINE, psprintf("%s %s", visibility->fence_note, visibility->clock_note));
	else
		note(findings, "fence", FINE, visibility->fence_note);
}

List *
keyed_inspect(Source *source)
{
	const Keyed		 *keyed = (Keyed *) source;
	const Visibility *visibility = &keyed->visibility;
	double			  settle = (double) keyed->tail.tracks[0].fence.settle_ms / 1000;
	List			 *findings = NIL;
	bool			  risky = false;
	ListCell		 *cell;

	note(&findings, "reachable", FINE,
		 psprintf("Reads %s on %s.",
				  keyed->table->query ? "a query" :
										psprintf("\"%s\".\"%s\"", keyed->table->schema, keyed->table->name),
				  remote_endpoint(keyed->relation->server)->address));
	for (int i = 0; i < keyed->tail.ntracks; i++)
		inspect_key(keyed, &keyed->keys[i], &findings);
	inspect_rows(keyed, &findings);
	inspect_fence(keyed, settle, &findings);
	if (visibility->hazard != NULL)
		note(&findings, "writers", RISKY, visibility->hazard);

	foreach(cell, findings)
		risky |= ((Finding *) lfirst(cell))->risks_rows;
	note(&findings, "guarantee", risky ? SLOW : FINE,
		 risky ? "Rows can be lost or repeated, as the failed items say." : promise(keyed, settle));
	return findings;
}
