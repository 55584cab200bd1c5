/* object_options.h: options as the catalogs and jsonb arguments hold them.  Bad ones raise errors. */
#ifndef PGSTREAM_BASE_OBJECT_OPTIONS_H
#define PGSTREAM_BASE_OBJECT_OPTIONS_H

#include "nodes/pg_list.h"
#include "pgtime.h"
#include "utils/jsonb.h"

#include "pgstream/core/options.h"

/* One object's own options, from a list of DefElem. */
extern Options options_from_list(List *defs, OptionPlace place);

/* From a JSON object.  A null leaves its option unset. */
extern Options options_from_jsonb(Jsonb *object, OptionPlace place);

/* Is this a foreign table of a wrapper whose handler is pgstream's? */
extern bool is_pgstream_table(Oid relid);

/* Those of the wrapper, the server, the current user's mapping and the foreign table; later wins. */
extern Options options_of_table(Oid relid);

/* The remote name of a foreign table's column. */
extern const char *options_column_name(Oid relid, AttrNumber attnum);

/* The time_zone option, or NULL if unset.  "+02:00" is east of Greenwich, as in ISO 8601. */
extern pg_tz *options_time_zone(const Options *options);

#endif
