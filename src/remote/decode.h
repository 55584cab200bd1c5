/* decode.h: turning one field into a Datum of a local column. */
#ifndef PGSTREAM_REMOTE_DECODE_H
#define PGSTREAM_REMOTE_DECODE_H

#include "fmgr.h"
#include "pgtime.h"

#include "pgstream/remote/projection.h"

struct Decoder
{
	int		 attribute; /* index in the local descriptor */
	int		 field;
	WireType wire;

	/* What the field is read as: the column's type, or with "zone" the other kind of timestamp. */
	Oid	   type;
	int32  typmod;
	pg_tz *zone;

	int	 encoding;
	bool is_domain;
	bool may_be_zero_date;
	bool zero_date_is_null;
	bool text_is_utc;
	bool strip_nul;

	FmgrInfo function; /* the type's receive function for WIRE_NATIVE; else its input function */
	Oid		 function_argument;
};

extern Datum decode_field(Decoder *decoder, WireValue value, bool *is_null);

#endif
