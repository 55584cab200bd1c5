/* spool.h: remote rows in a temporary file, which may outlive the subtransaction that made it. */
#ifndef PGSTREAM_REMOTE_SPOOL_H
#define PGSTREAM_REMOTE_SPOOL_H

#include "pgstream/core/rows.h"

typedef struct Spool Spool;

/* Nothing but spool_close closes it.  That writes nothing, and so is safe during an abort. */
extern Spool *spool_create(void);
extern void	  spool_close(Spool *spool);

extern void spool_write(Spool *spool, const Rows *rows);

/* Add to "rows" what one spool_write wrote.  False at the end. */
extern bool spool_read(Spool *spool, Rows *rows);
extern void spool_rewind(Spool *spool);

#endif
