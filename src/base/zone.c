/* zone.c: between instants and wall-clock times, in a zone other than the session's. */
#include "postgres.h"

#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "pgstream/base/zone.h"

static Timestamp
checked(bool failed, Timestamp result)
{
	if (failed || !IS_VALID_TIMESTAMP(result))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE), errmsg("timestamp out of range"));
	return result;
}

Timestamp
zone_wall_time(pg_tz *zone, TimestampTz instant)
{
	struct pg_tm fields;
	fsec_t		 fraction;
	int			 west = 0;
	bool		 failed;

	if (TIMESTAMP_NOT_FINITE(instant))
		return instant;
	failed = timestamp2tm(instant, &west, &fields, &fraction, NULL, zone) != 0;
	return checked(failed, instant - west * USECS_PER_SEC);
}

TimestampTz
zone_instant(pg_tz *zone, Timestamp wall_time)
{
	struct pg_tm fields;
	fsec_t		 fraction;
	bool		 failed;

	if (TIMESTAMP_NOT_FINITE(wall_time))
		return wall_time;
	failed = timestamp2tm(wall_time, NULL, &fields, &fraction, NULL, NULL) != 0;
	return checked(failed, failed ? 0 : wall_time + DetermineTimeZoneOffset(&fields, zone) * USECS_PER_SEC);
}
