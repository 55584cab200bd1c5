/* backoff.c: how long to pause before another attempt. */
#include "pgstream/core/backoff.h"

int64_t
backoff_pause(int64_t least, int64_t most, int64_t earlier_failures, double jitter)
{
	int64_t pause = least > 0 ? least : 1;

	for (; earlier_failures > 0 && pause < most && pause < INT32_MAX; earlier_failures--)
		pause *= 2;
	if (pause > most)
		pause = most;
	pause -= (int64_t) ((double) pause * jitter / 4);
	return pause > least || least > most ? pause : least;
}
