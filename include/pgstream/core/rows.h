/*
 * rows.h: rows on their way from a source.
 *
 * Every connection delivers rows in the tuple layout of binary COPY: a 16-bit
 * field count, then for each field a 32-bit length (-1 for NULL) and its
 * bytes, all big-endian.  What the bytes mean is the field's WireType.
 */
#ifndef PGSTREAM_CORE_ROWS_H
#define PGSTREAM_CORE_ROWS_H

#include <stdint.h>

#include "pgstream/core/text.h"

typedef enum WireType
{
	WIRE_TEXT, /* UTF-8 from ODBC; the database's encoding from PostgreSQL */
	WIRE_BYTES,
	WIRE_INT8,		/* a signed 64-bit integer */
	WIRE_FLOAT8,	/* an IEEE double */
	WIRE_TIMESTAMP, /* 64-bit microseconds since 2000; if not in the calendar, its longer text */
	WIRE_NATIVE		/* PostgreSQL's binary form of "type_id" */
} WireType;

typedef struct WireField
{
	WireType type;
	uint32_t type_id; /* from PostgreSQL: the OID that the result column must have */
} WireField;

/* Whole rows, end to end.  Starts as {0}. */
typedef struct Rows
{
	Text	bytes;
	int64_t count;
} Rows;

typedef struct WireValue
{
	const char *data; /* NULL for SQL's NULL; not NUL-terminated */
	int32_t		length;
} WireValue;

/* A small result whose fields are all text. */
typedef struct TextRows
{
	int			 nrows;
	int			 ncolumns;
	const char **values;
} TextRows;

static inline uint64_t
wire_get(const char *bytes, int width)
{
	uint64_t value = 0;

#pragma GCC unroll 8
	for (int i = 0; i < width; i++)
		value = value << 8 | (unsigned char) bytes[i];
	return value;
}

static inline void
wire_put(char *bytes, int width, uint64_t value)
{
#pragma GCC unroll 8
	for (int i = 0; i < width; i++)
		bytes[i] = (char) (value >> 8 * (width - 1 - i));
}

/* Start a row, to which exactly "nfields" fields must then be added. */
extern void rows_begin_row(Rows *rows, int nfields);

/* "data" is NULL for SQL's NULL. */
extern void rows_add_field(Rows *rows, const char *data, size_t length);

/*
 * Split the row at "*offset" into "values", and move past it.  False if the
 * bytes there are not one whole row of "nfields" fields.
 */
extern bool rows_split(const Rows *rows, size_t *offset, int nfields, WireValue *values);

/* Copy text rows out as C strings.  False if they are malformed. */
extern bool rows_to_text(const Rows *rows, TextRows *result);

static inline const char *
text_rows_get(const TextRows *rows, int row, int column)
{
	return column < rows->ncolumns ? rows->values[row * rows->ncolumns + column] : NULL;
}

/* NULL reads as 0, and as false.  True is spelled "1", "t" or "true". */
extern int64_t text_rows_int(const TextRows *rows, int row, int column);
extern bool	   text_rows_bool(const TextRows *rows, int row, int column);

#endif
