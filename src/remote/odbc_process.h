/* odbc_process.h: starting and ending an ODBC helper. */
#ifndef PGSTREAM_REMOTE_ODBC_PROCESS_H
#define PGSTREAM_REMOTE_ODBC_PROCESS_H

#include "pgstream/core/error.h"

typedef struct OdbcProcess
{
	pid_t	 pid;	 /* 0 if there is none, and then no socket either */
	pgsocket socket; /* never blocks */
	int		 status; /* from waitpid, once it has ended by itself; else 0 */
} OdbcProcess;

extern bool odbc_process_start(OdbcProcess *process, CoreError *error);

/* Close the socket and reap the helper, killing it if it lingers.  Never throws, and is safe twice. */
extern void odbc_process_end(OdbcProcess *process);

#endif
