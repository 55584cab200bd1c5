/* projection.h: the select list that fetches a relation's columns, and the way back from its fields to Datums. */
#ifndef PGSTREAM_REMOTE_PROJECTION_H
#define PGSTREAM_REMOTE_PROJECTION_H

#include "nodes/bitmapset.h"

#include "pgstream/remote/relation.h"

typedef struct Decoder Decoder;

typedef struct Projection
{
	const RemoteRelation *relation;
	int					  nfields;
	WireField			 *fields;
	List				 *expressions;
	bool				  zone_dependent; /* some field's bytes may vary with the source's time zone */

	/* private */
	int		   ndecoders;
	Decoder	  *decoders;
	WireValue *values;
	int		   decoding;
} Projection;

/* "unwanted" holds the numbers of attributes that may be left NULL. */
extern Projection *projection_create(const RemoteRelation *relation, const RemoteTable *table,
									 const Bitmapset *unwanted);

/* For a result that was not described: a text field for each column, or from ODBC bytes for a bytea. */
extern Projection *projection_of_result(const RemoteRelation *relation);

/* That statement, made a sub-query if its values would not come whole otherwise. */
extern const char *projection_wrap_result(Projection *projection, const char *query);

/* The index of the field that has this expression, which is added if it is new. */
extern int projection_add(Projection *projection, char *expression, WireField field);

/* "SELECT ... FROM table".  No output name hides a column from ORDER BY. */
extern void projection_select(const Projection *projection, const RemoteTable *table, Text *sql);

/* The fields of the row at "*offset", valid until the next call; moves past the row. */
extern const WireValue *projection_split(Projection *projection, const Rows *rows, size_t *offset);

/* A value that the column could hold only by rounding is an error.  Errors name the column. */
extern void projection_decode(Projection *projection, const WireValue *fields, Datum *values, bool *nulls);

#endif
