/* define.h: checking a pump before it runs. */
#ifndef PGSTREAM_PUMP_DEFINE_H
#define PGSTREAM_PUMP_DEFINE_H

#include "store.h"

/*
 * As the pump's owner, check that its source can be read from "from"; if
 * "whole", also its sink, and warn of risks.  A source that is down only gets a
 * WARNING.  Returns the position, in a form that no session's settings affect.
 */
extern const char *pump_check(const Pump *pump, Checkpoint from, bool whole);

#endif
