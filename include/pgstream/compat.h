/* compat.h: every test of PG_VERSION_NUM.  Callers write for the newest major. */
#ifndef PGSTREAM_COMPAT_H
#define PGSTREAM_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "pgstream needs PostgreSQL 15"
#endif

#if PG_VERSION_NUM < 160000
#define pgstream_database_aclcheck(database, role, mode) pg_database_aclcheck(database, role, mode)
#else
#include "varatt.h"
#define pgstream_database_aclcheck(database, role, mode) \
	object_aclcheck(DatabaseRelationId, database, role, mode)
#endif

#if PG_VERSION_NUM < 170000
#define pgstream_wait_event(name) PG_WAIT_EXTENSION
#define pgstream_create_wait_set(count) CreateWaitEventSet(CurrentMemoryContext, count)
#else
#define pgstream_wait_event(name) WaitEventExtensionNew(name)
#define pgstream_create_wait_set(count) CreateWaitEventSet(NULL, count)
#endif

#endif
