/* backoff.h: how long to pause before another attempt. */
#ifndef PGSTREAM_CORE_BACKOFF_H
#define PGSTREAM_CORE_BACKOFF_H

#include <stdint.h>

/*
 * Doubles with each earlier failure, from "least" up to "most".  "jitter", in
 * [0, 1), takes off up to a quarter, so that many who failed together part.
 */
extern int64_t backoff_pause(int64_t least, int64_t most, int64_t earlier_failures, double jitter);

#endif
