/* projection.c: matching a relation's columns to remote ones, and choosing how each one travels. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/lsyscache.h"

#include "decode.h"
#include "pgstream/base/object_options.h"

static TypeClass
local_class(Oid type)
{
	switch (getBaseType(type))
	{
		case DATEOID:
			return CLASS_DATE;
		case TIMESTAMPOID:
			return CLASS_TIMESTAMP;
		case TIMESTAMPTZOID:
			return CLASS_TIMESTAMPTZ;
		case BYTEAOID:
			return CLASS_BINARY;
		case BITOID:
		case VARBITOID:
			return CLASS_BITS;
		default:
			return CLASS_OTHER;
	}
}

int
projection_add(Projection *projection, char *expression, WireField field)
{
	for (int i = 0; i < projection->nfields; i++)
	{
		if (projection->fields[i].type == field.type &&
			strcmp(list_nth(projection->expressions, i), expression) == 0)
			return i;
	}
	projection->expressions = lappend(projection->expressions, expression);
	projection->fields = repalloc(projection->fields, sizeof(WireField) * (projection->nfields + 1));
	projection->values = repalloc(projection->values, sizeof(WireValue) * (projection->nfields + 1));
	projection->fields[projection->nfields] = field;
	return projection->nfields++;
}

static void
add_column(Projection *projection, int index, const RemoteColumn *column)
{
	const RemoteRelation *relation = projection->relation;
	Form_pg_attribute	  attribute = TupleDescAttr(relation->desc, index);
	Decoder				 *decoder = &projection->decoders[projection->ndecoders++];
	bool				  odbc = relation->dialect->odbc_drivers != NULL;
	bool is_time = column->type_class == CLASS_DATE || column->type_class == CLASS_TIMESTAMP ||
				   column->type_class == CLASS_TIMESTAMPTZ;
	Text	  expression = {0};
	LocalType local;
	WireField field;
	Oid		  function;

	decoder->attribute = index;
	decoder->type = attribute->atttypid;
	decoder->typmod = attribute->atttypmod;

	/* Between the two kinds of timestamp, the source converts in its own zone unless time_zone names another. */
	if ((column->type_class == CLASS_TIMESTAMP && decoder->type == TIMESTAMPTZOID) ||
		(column->type_class == CLASS_TIMESTAMPTZ && decoder->type == TIMESTAMPOID))
		decoder->zone = options_time_zone(&relation->options);
	if (decoder->zone != NULL)
		decoder->type = decoder->type == TIMESTAMPOID ? TIMESTAMPTZOID : TIMESTAMPOID;

	local = (LocalType){local_class(decoder->type), decoder->type};
	field = relation->dialect->select_column(&expression, column, local);
	decoder->field = projection_add(projection, expression.data, field);
	decoder->wire = field.type;
	decoder->encoding = odbc ? PG_UTF8 : GetDatabaseEncoding();
	decoder->is_domain = getBaseType(decoder->type) != decoder->type;
	decoder->may_be_zero_date =
		is_time && relation->dialect->first_date != NULL && local.type_class != CLASS_OTHER;
	decoder->zero_date_is_null = option_is(&relation->options, OPT_ZERO_DATES, "null");
	decoder->text_is_utc = odbc && is_time && local.type_class == CLASS_TIMESTAMPTZ;
	decoder->strip_nul = option_is(&relation->options, OPT_NUL_BYTES, "strip");
	projection->zone_dependent |= is_time ? decoder->is_domain || local.type_class != column->type_class :
											column->type_class == CLASS_OTHER && field.type == WIRE_TEXT;

	if (field.type == WIRE_NATIVE)
		getTypeBinaryInputInfo(decoder->type, &function, &decoder->function_argument);
	else
		getTypeInputInfo(decoder->type, &function, &decoder->function_argument);
	fmgr_info(function, &decoder->function);
}

Projection *
projection_create(const RemoteRelation *relation, const RemoteTable *table, const Bitmapset *unwanted)
{
	Projection *projection = palloc0(sizeof(Projection));

	projection->relation = relation;
	projection->fields = palloc(sizeof(WireField));
	projection->values = palloc(sizeof(WireValue));
	projection->decoders = palloc0(sizeof(Decoder) * relation->desc->natts);
	for (int i = 0; i < relation->desc->natts; i++)
	{
		const char		   *name = relation->remote_columns[i];
		const RemoteColumn *column;

		if (name == NULL || bms_is_member(i + 1, unwanted))
			continue;
		column = remote_table_column(table, name);
		if (column == NULL)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("the source of \"%s\" has no column \"%s\"", relation->name, name),
					errhint("Drop the column from the foreign table, or set its option \"column_name\"."));
		add_column(projection, i, column);
	}
	return projection;
}

void
projection_select(const Projection *projection, const RemoteTable *table, Text *sql)
{
	const Dialect *dialect = projection->relation->dialect;

	for (int i = 0; i < projection->nfields; i++)
	{
		char alias[32];

		snprintf(alias, sizeof(alias), "field %d", i + 1);
		text_addf(sql, "%s%s AS ", i == 0 ? "SELECT " : ", ", (char *) list_nth(projection->expressions, i));
		dialect->quote_name(sql, alias);
	}
	text_add(sql, " FROM ");
	dialect_quote_table(dialect, sql, table);
}

const WireValue *
projection_split(Projection *projection, const Rows *rows, size_t *offset)
{
	if (!rows_split(rows, offset, projection->nfields, projection->values))
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("the source of \"%s\" sent a malformed row", projection->relation->name));
	return projection->values;
}

static void
name_column(void *argument)
{
	const Projection *projection = argument;
	Form_pg_attribute attribute =
		TupleDescAttr(projection->relation->desc, projection->decoders[projection->decoding].attribute);

	errcontext("column \"%s\" of source \"%s\"", NameStr(attribute->attname), projection->relation->name);
}

void
projection_decode(Projection *projection, const WireValue *fields, Datum *values, bool *nulls)
{
	ErrorContextCallback callback = {
		.previous = error_context_stack, .callback = name_column, .arg = projection};

	if (projection->ndecoders < projection->relation->desc->natts)
		memset(nulls, true, projection->relation->desc->natts);

	error_context_stack = &callback;
	for (int i = 0; i < projection->ndecoders; i++)
	{
		Decoder *decoder = &projection->decoders[i];

		projection->decoding = i;
		values[decoder->attribute] =
			decode_field(decoder, fields[decoder->field], &nulls[decoder->attribute]);
	}
	error_context_stack = callback.previous;
}
