/*
 * driver.h: one connection, as libpq, the ODBC helper and the local server each provide it.
 *
 * No function here waits for the other side.  Faults of the connection or the
 * statement come back as values, in the caller's memory context; the caller
 * adds the server's name and a hint, and removes the password.
 */
#ifndef PGSTREAM_REMOTE_DRIVER_H
#define PGSTREAM_REMOTE_DRIVER_H

#include "pgstream/core/endpoint.h"
#include "pgstream/core/request.h"

typedef enum DriverStatus
{
	DRIVER_WAIT, /* call again when "socket" has one of "events" */
	DRIVER_FULL, /* there may be more, but the caller has enough for now */
	DRIVER_DONE,
	DRIVER_FAILED, /* the statement failed; the connection is idle again */
	DRIVER_BROKEN  /* the connection is of no more use */
} DriverStatus;

/* A result column is not of the type asked for: the table has changed since it was described. */
#define SQLSTATE_SHAPE_CHANGED "HV021"

typedef struct Driver Driver;

/* Each driver's connection begins with this. */
typedef struct Connection
{
	const Driver *driver;
	pgsocket	  socket;
	uint32		  events;	/* WL_SOCKET_READABLE and WL_SOCKET_WRITEABLE */
	int64		  affected; /* rows that the last statement wrote, or -1 */
} Connection;

struct Driver
{
	/*
	 * Allocate in the current memory context, whose deletion closes the
	 * connection and cancels its statement.  "endpoint" outlives it.  With
	 * "need_password", a server that does not ask for one is refused.
	 */
	Connection *(*create)(const Endpoint *endpoint, bool need_password);

	/* Start or go on connecting: WAIT, DONE or BROKEN.  The caller keeps the time limit. */
	DriverStatus (*connect)(Connection *connection, CoreError *error);

	/* Queue a request on an idle connection.  Only the local driver needs any of it afterwards. */
	void (*send)(Connection *connection, const Request *request);

	/* Add the whole rows that have arrived to "rows", stopping soon after it holds "max_bytes". */
	DriverStatus (*receive)(Connection *connection, Rows *rows, size_t max_bytes, CoreError *error);

	/* For an idle connection: false if it is known to be lost. */
	bool (*is_alive)(Connection *connection);

	/* The channel of the next notification that is_alive has read, or NULL.  May itself be NULL. */
	char *(*next_notification)(Connection *connection);
};

extern const Driver libpq_driver;
extern const Driver odbc_driver;
extern const Driver local_driver;

#endif
