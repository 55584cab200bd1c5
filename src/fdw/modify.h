/* modify.h: INSERT, COPY, UPDATE, DELETE and TRUNCATE on a foreign table. */
#ifndef PGSTREAM_FDW_MODIFY_H
#define PGSTREAM_FDW_MODIFY_H

#include "foreign/fdwapi.h"

extern void modify_add_callbacks(FdwRoutine *routine);

#endif
