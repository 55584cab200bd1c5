/*
 * decode.c: turning one field into a Datum of a local column.
 *
 * Common pairs of wire and local type have a short cut.  Any other field is
 * written as text and read by the type's input function, which also words the
 * error for a value that does not fit.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/timestamp.h"

#include "decode.h"
#include "pgstream/base/zone.h"
#include "pgstream/compat.h"
#include "pgstream/core/calendar.h"

static void
refuse_rounding(const Decoder *decoder)
{
	ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
			errmsg("value has more fractional digits than type %s holds",
				   format_type_with_typemod(decoder->type, decoder->typmod)),
			errhint("Widen the column, in the foreign table and in the target."));
}

/* Could a number with this many digits after the point be rounded by the column? */
static bool
may_round(const Decoder *decoder, size_t digits)
{
	int scale = (((decoder->typmod - VARHDRSZ) & 0x7ff) ^ 1024) - 1024;

	return decoder->type == NUMERICOID && decoder->typmod >= VARHDRSZ && (int64) digits > scale;
}

static Datum
fit_numeric(const Decoder *decoder, Datum exact)
{
	Datum fitted = DirectFunctionCall2(numeric, exact, Int32GetDatum(decoder->typmod));

	if (!DatumGetBool(DirectFunctionCall2(numeric_eq, exact, fitted)))
		refuse_rounding(decoder);
	return fitted;
}

static bool
is_timestamp(Oid type)
{
	return type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

static Datum
fit_timestamp(const Decoder *decoder, Timestamp value)
{
	static const int64 ticks[] = {1000000, 100000, 10000, 1000, 100, 10};

	if (TIMESTAMP_NOT_FINITE(value))
		return TimestampGetDatum(value);
	if (!IS_VALID_TIMESTAMP(value))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE), errmsg("timestamp out of range"));
	if (decoder->typmod >= 0 && decoder->typmod < (int) lengthof(ticks) &&
		value % ticks[decoder->typmod] != 0)
		refuse_rounding(decoder);
	if (decoder->zone != NULL)
		value = decoder->type == TIMESTAMPOID ? zone_instant(decoder->zone, value) :
												zone_wall_time(decoder->zone, value);
	return TimestampGetDatum(value);
}

static Datum
from_string(Decoder *decoder, char *string)
{
	const char *point = decoder->type == NUMERICOID ? strchr(string, '.') : NULL;

	if (is_timestamp(decoder->type))
	{
		string = decoder->text_is_utc ? psprintf("%s+00", string) : string;
		return fit_timestamp(decoder, DatumGetTimestamp(InputFunctionCall(&decoder->function, string,
																		  decoder->function_argument, -1)));
	}
	if (decoder->type == NUMERICOID && may_round(decoder, strpbrk(string, "eE") ? PG_INT32_MAX :
														  point					? strlen(point + 1) :
																				  0))
		return fit_numeric(decoder,
						   InputFunctionCall(&decoder->function, string, decoder->function_argument, -1));
	return InputFunctionCall(&decoder->function, string, decoder->function_argument, decoder->typmod);
}

static WireValue
without_nuls(const Decoder *decoder, WireValue value)
{
	char *kept;
	int32 length = 0;

	if (!decoder->strip_nul)
		ereport(ERROR, errcode(ERRCODE_UNTRANSLATABLE_CHARACTER),
				errmsg("text holds a NUL byte, which PostgreSQL cannot store"),
				errhint("Set the option \"nul_bytes\" to \"strip\", or make the column bytea."));
	kept = palloc(value.length);
	for (int32 i = 0; i < value.length; i++)
	{
		if (value.data[i] != '\0')
			kept[length++] = value.data[i];
	}
	return (WireValue){kept, length};
}

static Datum
from_text(Decoder *decoder, WireValue value, bool *is_null)
{
	char *converted;

	if (decoder->may_be_zero_date && value.length >= 10 && memcmp(value.data, "0000-00-00", 10) == 0)
	{
		if (!decoder->zero_date_is_null)
			ereport(ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT), errmsg("0000-00-00 is not a date"),
					errhint("Set the option \"zero_dates\" to \"null\", or correct the row."));
		return decode_field(decoder, (WireValue){NULL, 0}, is_null);
	}

	if (memchr(value.data, '\0', value.length) != NULL)
		value = without_nuls(decoder, value);
	converted = pg_any_to_server(value.data, value.length, decoder->encoding);
	if (converted != value.data)
		value = (WireValue){converted, (int32) strlen(converted)};

	if (decoder->type == TEXTOID ||
		(decoder->type == VARCHAROID && (decoder->typmod < 0 || value.length <= decoder->typmod - VARHDRSZ)))
		return PointerGetDatum(cstring_to_text_with_len(value.data, value.length));
	return from_string(decoder, pnstrdup(value.data, value.length));
}

static Datum
from_bytes(Decoder *decoder, WireValue value)
{
	Datum bytes = PointerGetDatum(cstring_to_text_with_len(value.data, value.length));

	return decoder->type == BYTEAOID ?
			   bytes :
			   from_string(decoder, DatumGetCString(DirectFunctionCall1(byteaout, bytes)));
}

static Datum
from_integer(Decoder *decoder, int64 value)
{
	if (decoder->type == INT8OID)
		return Int64GetDatum(value);
	if (decoder->type == INT4OID && value == (int32) value)
		return Int32GetDatum((int32) value);
	if (decoder->type == INT2OID && value == (int16) value)
		return Int16GetDatum((int16) value);
	return from_string(decoder, psprintf(INT64_FORMAT, value));
}

static Datum
from_float(Decoder *decoder, uint64 bits)
{
	double value;

	memcpy(&value, &bits, sizeof(value));
	if (decoder->type == FLOAT8OID)
		return Float8GetDatum(value);
	return from_string(decoder, double_to_shortest_decimal(value));
}

static Datum
from_micros(Decoder *decoder, int64 micros)
{
	Text string = {0};

	if (is_timestamp(decoder->type))
		return fit_timestamp(decoder, micros);
	key_print(&string, micros % MICROS_PER_DAY == 0 ? KEY_DATE : KEY_TIMESTAMP, key_from_int(micros));
	return from_string(decoder, string.data);
}

static Datum
from_native(Decoder *decoder, WireValue value)
{
	StringInfoData buffer = {
		.data = unconstify(char *, value.data), .len = value.length, .maxlen = value.length};

	if (value.length == 8 && decoder->type == INT8OID)
		return Int64GetDatum((int64) wire_get(value.data, 8));
	if (value.length == 4 && decoder->type == INT4OID)
		return Int32GetDatum((int32) wire_get(value.data, 4));
	if (value.length == 8 && is_timestamp(decoder->type))
		return fit_timestamp(decoder, (Timestamp) wire_get(value.data, 8));

	/* The fourth word of a numeric is its number of fractional digits. */
	if (value.length >= 8 && may_round(decoder, wire_get(value.data + 6, 2)))
		return fit_numeric(decoder,
						   ReceiveFunctionCall(&decoder->function, &buffer, decoder->function_argument, -1));
	return ReceiveFunctionCall(&decoder->function, &buffer, decoder->function_argument, decoder->typmod);
}

Datum
decode_field(Decoder *decoder, WireValue value, bool *is_null)
{
	*is_null = value.data == NULL;

	/* A domain may refuse NULL. */
	if (*is_null)
		return decoder->is_domain ?
				   InputFunctionCall(&decoder->function, NULL, decoder->function_argument, decoder->typmod) :
				   (Datum) 0;

	if (decoder->wire == WIRE_NATIVE)
		return from_native(decoder, value);
	if (decoder->wire == WIRE_BYTES)
		return from_bytes(decoder, value);
	if (decoder->wire == WIRE_TEXT || value.length != 8)
		return from_text(decoder, value, is_null);
	if (decoder->wire == WIRE_INT8)
		return from_integer(decoder, (int64) wire_get(value.data, 8));
	if (decoder->wire == WIRE_FLOAT8)
		return from_float(decoder, wire_get(value.data, 8));
	return from_micros(decoder, (int64) wire_get(value.data, 8));
}
