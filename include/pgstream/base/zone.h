/* zone.h: between instants and wall-clock times, in a zone other than the session's. */
#ifndef PGSTREAM_BASE_ZONE_H
#define PGSTREAM_BASE_ZONE_H

#include "datatype/timestamp.h"
#include "pgtime.h"

extern Timestamp   zone_wall_time(pg_tz *zone, TimestampTz instant);
extern TimestampTz zone_instant(pg_tz *zone, Timestamp wall_time);

#endif
