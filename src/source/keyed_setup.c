/* keyed_setup.c: from the options and the remote catalog to the columns that a tail goes by. */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "keyed.h"
#include "pgstream/base/object_options.h"
#include "pgstream/core/calendar.h"

#define SETTLE_MS 2000
#define UNFENCED_SETTLE_MS 60000
#define FIRST_PAGE_ROWS 64

static bool
is_declared(const Keyed *keyed, const RemoteColumn *column)
{
	for (int i = 0; i < keyed->relation->desc->natts; i++)
	{
		const char *name = keyed->relation->remote_columns[i];

		if (name != NULL && remote_table_column(keyed->table, name) == column)
			return true;
	}
	return false;
}

/*
 * An option may name a column as the foreign table does, or as the source does.  Positions show the
 * column's values, so only the foreign table's own options may name one that it leaves out.
 */
static const RemoteColumn *
find_column(const Keyed *keyed, const char *name, OptionId option)
{
	const RemoteRelation *relation = keyed->relation;
	const char			**local = palloc0(sizeof(char *) * relation->desc->natts);
	const RemoteColumn	 *column;
	int					  index;

	for (int i = 0; i < relation->desc->natts; i++)
		local[i] = relation->remote_columns[i] ? NameStr(TupleDescAttr(relation->desc, i)->attname) : NULL;
	index = str_find_name(local, relation->desc->natts, name);
	column = remote_table_column(keyed->table, index < 0 ? name : relation->remote_columns[index]);
	if (column == NULL || (keyed->own_options != NULL && option_is_set(keyed->own_options, option) &&
						   !is_declared(keyed, column)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("source \"%s\" has no column \"%s\"", relation->name, name),
				errhint("Correct the option \"%s\".", option_name(option)));
	return column;
}

static const RemoteColumn *
default_key(const Keyed *keyed)
{
	const RemoteColumn *found = NULL;
	int					count = 0;

	for (int i = 0; i < keyed->table->ncolumns; i++)
	{
		const RemoteColumn *column = &keyed->table->columns[i];

		if (column->serial && column->key_position > 0)
			return column;
		if (column->serial)
		{
			found = column;
			count++;
		}
	}
	if (count != 1)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("source \"%s\" has no identity or serial key to tail by", keyed->relation->name),
			errhint(
				"Set the option \"query_col\" to a column that grows with each new row, such as an id or a timestamp."));
	return found;
}

static void
choose_identity(Keyed *keyed)
{
	NameList named = option_list(&keyed->relation->options, OPT_KEY_COLUMNS);

	if (named.count > MARK_MAX_IDENTITY)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("option \"key_columns\" names too many columns"),
				errhint("Name at most %d.", MARK_MAX_IDENTITY));
	for (int i = 0; i < named.count; i++)
		keyed->identity[keyed->nidentity++] = find_column(keyed, named.names[i], OPT_KEY_COLUMNS);

	for (int place = 1; named.count == 0 && place <= MARK_MAX_IDENTITY && keyed->nidentity == place - 1;
		 place++)
	{
		for (int i = 0; i < keyed->table->ncolumns; i++)
		{
			if (keyed->table->columns[i].key_position == place)
				keyed->identity[keyed->nidentity++] = &keyed->table->columns[i];
		}
	}

	for (int i = 0; keyed->nidentity == 0 && i < keyed->table->ncolumns; i++)
	{
		const RemoteColumn *column = &keyed->table->columns[i];

		if ((column->unique || column->serial) && !column->nullable)
			keyed->identity[keyed->nidentity++] = column;
	}
}

static bool
in_identity(const Keyed *keyed, const RemoteColumn *column)
{
	for (int i = 0; i < keyed->nidentity; i++)
	{
		if (keyed->identity[i] == column)
			return true;
	}
	return false;
}

static void
add_track(Keyed *keyed, const RemoteColumn *column)
{
	KeyColumn *key = &keyed->keys[keyed->tail.ntracks];
	Track	  *track = &keyed->tail.tracks[keyed->tail.ntracks++];
	LocalType  wanted = {column->type_class, column->type_id};
	Text	   expression = {0};
	WireField  field;

	for (const KeyColumn *earlier = keyed->keys; earlier < key; earlier++)
	{
		if (earlier->column == column)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("option \"query_col\" names column \"%s\" twice", column->name),
					errhint("Name it once."));
	}
	key->column = column;
	key->unique = column->unique || (keyed->nidentity == 1 && keyed->identity[0] == column);
	key->goal.side = SIDE_END;
	key->tick = 1;
	switch (column->type_class)
	{
		case CLASS_DECIMAL:
			wanted = (LocalType){CLASS_TEXT, TEXTOID};
			/* FALLTHROUGH */
		case CLASS_INTEGER:
			key->type = KEY_NUMBER;
			track->ranges = key->unique && column->scale == 0;
			break;
		case CLASS_DATE:
			key->type = KEY_DATE;
			key->tick = MICROS_PER_DAY;
			break;
		case CLASS_TIMESTAMP:
		case CLASS_TIMESTAMPTZ:
			key->type = column->type_class == CLASS_TIMESTAMP ? KEY_TIMESTAMP : KEY_TIMESTAMPTZ;
			for (int digits = column->scale; digits < 6; digits++)
				key->tick *= 10;
			break;
		default:
			ereport(
				ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("cannot tail source \"%s\" by column \"%s\" of type %s", keyed->relation->name,
					   column->name, column->type_name),
				errhint("Set the option \"query_col\" to an integer, numeric, timestamp or date column."));
	}
	if (column->tick != 0)
		key->tick = column->tick;
	track->position.type = key->type;
	field = keyed->relation->dialect->select_column(&expression, column, wanted);
	key->field = projection_add(keyed->projection, expression.data, field);
}

static void
choose_keys(Keyed *keyed)
{
	NameList named = option_list(&keyed->relation->options, OPT_QUERY_COL);
	Text	 sequences = {0};
	bool	 all_serial = !keyed->table->is_view;

	if (named.count > TAIL_MAX_TRACKS)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("option \"query_col\" names too many columns"),
				errhint("Name at most %d.", TAIL_MAX_TRACKS));
	if (named.count == 0)
		add_track(keyed, default_key(keyed));
	for (int i = 0; i < named.count; i++)
		add_track(keyed, find_column(keyed, named.names[i], OPT_QUERY_COL));

	for (int i = 0; i < keyed->tail.ntracks; i++)
	{
		const RemoteColumn *column = keyed->keys[i].column;

		all_serial &= column->sequence != NULL;
		text_addf(&sequences, "%s%s", i == 0 ? "{" : ",", column->sequence ? column->sequence : "");
		keyed->versions |= !in_identity(keyed, column);
	}
	text_add_char(&sequences, '}');
	keyed->sequences = all_serial ? sequences.data : NULL;
}

static void
choose_fence(Keyed *keyed)
{
	for (int i = 0; i < keyed->tail.ntracks; i++)
	{
		if (!keyed->keys[i].column->self_fenced)
			return;
	}
	keyed->self_fenced = true;
	keyed->visibility.fence = false;
	keyed->visibility.fence_note = "The source tells below which key all transactions have ended.";
}

static void
apply_options(Keyed *keyed)
{
	const Options *options = &keyed->relation->options;
	const char	  *channel = option_text(options, OPT_NOTIFY_CHANNEL);
	int64		   settle_ms = keyed->visibility.fence ? SETTLE_MS : UNFENCED_SETTLE_MS;

	if (keyed->self_fenced || keyed->relation->dialect->one_writer)
		settle_ms = 0;
	if (option_is_set(options, OPT_SETTLE_TIME))
		settle_ms = option_number(options, OPT_SETTLE_TIME);
	for (int i = 0; i < keyed->tail.ntracks; i++)
		keyed->tail.tracks[i].fence.settle_ms = settle_ms;

	keyed->hold = Max(option_number(options, OPT_TX_INTERVAL), option_number(options, OPT_SORT_WINDOW));
	keyed->zone = options_time_zone(options);
	keyed->tail.remember_limit = (int) option_number(options, OPT_REMEMBER_LIMIT);
	keyed->tail.ordered = option_bool(options, OPT_ORDERED) || option_number(options, OPT_SORT_WINDOW) > 0;
	if (keyed->tail.ordered && keyed->tail.ntracks > 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot deliver rows in the order of several columns at once"),
				errhint("Name one column in \"query_col\", or leave out \"ordered\" and \"sort_window\"."));

	if (channel != NULL && keyed->relation->dialect != &dialect_postgres)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("option \"notify_channel\" needs a PostgreSQL source"),
				errhint("Leave it out, and lower \"polling_interval\" instead."));
	if (channel != NULL && !keyed->visibility.standby)
		keyed->listener = remote_listen(keyed->relation->server, channel);
}

void
keyed_set_up(Keyed *keyed)
{
	const RemoteRelation *relation = keyed->relation;

	keyed->projection = projection_create(relation, keyed->table, NULL);
	choose_identity(keyed);
	choose_keys(keyed);
	choose_fence(keyed);
	apply_options(keyed);
	keyed->tail.has_identity = keyed->nidentity > 0;
	keyed->page_rows = FIRST_PAGE_ROWS;
}
