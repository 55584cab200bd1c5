/*
 * listen.c: hearing NOTIFY from a source.
 *
 * A notification only shortens a sleep, so a fault here is no error: the
 * connection is made again, and each channel then counts as notified.
 */
#include "postgres.h"

#include "commands/async.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "pgstream/compat.h"
#include "pool.h"

#define RECONNECT_MS 500

typedef struct Channel
{
	char   name[NAMEDATALEN];
	uint64 heard;
} Channel;

/* A server's channels are never dropped, until nobody listens to any. */
struct Channels
{
	MemoryContext context;
	int			  nlisteners;
	List		 *list;
	Link		 *link;
	int			  nlistening; /* how many of the list the link has been asked to follow */
	bool		  asking;
	int64		  reconnect_at_ms;
};

struct RemoteListener
{
	RemoteServer		 *server;
	Channel				 *channel;
	uint64				  heard;
	MemoryContextCallback cleanup;
};

static void
stop_listening(void *argument)
{
	RemoteServer *server = ((RemoteListener *) argument)->server;

	if (--server->channels->nlisteners > 0)
		return;
	if (server->channels->link != NULL)
		link_close(server->channels->link);
	MemoryContextDelete(server->channels->context);
	server->channels = NULL;
}

static Channel *
add_channel(RemoteServer *server, const char *name)
{
	MemoryContext outer;
	Channel		 *channel;
	ListCell	 *cell;

	if (server->channels == NULL)
	{
		MemoryContext context =
			AllocSetContextCreate(TopMemoryContext, "pgstream channels", ALLOCSET_SMALL_SIZES);

		server->channels = MemoryContextAllocZero(context, sizeof(Channels));
		server->channels->context = context;
	}
	foreach(cell, server->channels->list)
	{
		if (strcmp(((Channel *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);
	}

	outer = MemoryContextSwitchTo(server->channels->context);
	channel = palloc0(sizeof(Channel));
	strlcpy(channel->name, name, sizeof(channel->name));
	server->channels->list = lappend(server->channels->list, channel);
	MemoryContextSwitchTo(outer);
	return channel;
}

RemoteListener *
remote_listen(RemoteServer *server, const char *channel)
{
	RemoteListener *listener = palloc0(sizeof(RemoteListener));

	if (strlen(channel) >= NAMEDATALEN)
		ereport(ERROR, errcode(ERRCODE_NAME_TOO_LONG), errmsg("option \"notify_channel\" is too long"),
				errhint("Use a name of at most %d bytes.", NAMEDATALEN - 1));

	/* A user's session would pass the notifications on to its client. */
	if (server->driver == &local_driver && AmBackgroundWorkerProcess())
		Async_Listen(channel);

	listener->server = server;
	listener->channel = add_channel(server, channel);
	listener->heard = listener->channel->heard;
	server->channels->nlisteners++;
	listener->cleanup = (MemoryContextCallback){.func = stop_listening, .arg = listener};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &listener->cleanup);
	return listener;
}

/* NULL stands for every channel. */
static void
hear(Channels *channels, const char *name)
{
	ListCell *cell;

	foreach(cell, channels->list)
	{
		Channel *channel = lfirst(cell);

		if (name == NULL || strcmp(channel->name, name) == 0)
			channel->heard++;
	}
	wait_nudge();
}

/* False if the link is lost. */
static bool
follow(Channels *channels, Wait *wait)
{
	Connection	*connection = channels->link->connection;
	CoreError	 error;
	DriverStatus status = link_prepare(channels->link, wait, &error);
	char		*name;

	if (status != DRIVER_DONE)
		return status == DRIVER_WAIT;

	while (status == DRIVER_DONE && (channels->asking || channels->nlistening < list_length(channels->list)))
	{
		Rows ignored = {0};

		if (!channels->asking)
		{
			Text sql = {0};

			text_add(&sql, "LISTEN ");
			dialect_postgres.quote_name(&sql,
										((Channel *) list_nth(channels->list, channels->nlistening++))->name);
			connection->driver->send(connection, &(Request){.sql = sql.data});
		}
		status = connection->driver->receive(connection, &ignored, SIZE_MAX, &error);
		channels->asking = status == DRIVER_WAIT;
		if (status == DRIVER_DONE)
			hear(channels, NULL);
	}
	if (status != DRIVER_WAIT && (status != DRIVER_DONE || !connection->driver->is_alive(connection)))
		return false;

	while ((name = connection->driver->next_notification(connection)) != NULL)
		hear(channels, name);
	wait_for_socket(wait, connection->socket, connection->events);
	return true;
}

static void
tend_link(RemoteServer *server, Wait *wait)
{
	Channels *channels = server->channels;
	bool	  was_ready;

	if (channels->link == NULL && clock_ms() >= channels->reconnect_at_ms)
	{
		channels->link = link_open(server);
		channels->nlistening = 0;
		channels->asking = false;
	}
	if (channels->link != NULL)
	{
		pgsocket socket = channels->link->connection->socket;

		was_ready = channels->link->ready;
		if (follow(channels, wait))
		{
			/* While connecting, libpq may trade the socket that others wait on for another. */
			if (!was_ready && socket != channels->link->connection->socket)
				wait_nudge();
			return;
		}
		link_close(channels->link);
		channels->link = NULL;
		channels->reconnect_at_ms = clock_ms() + RECONNECT_MS;
		wait_nudge();
	}
	wait_until(wait, channels->reconnect_at_ms);
}

bool
remote_listener_heard(RemoteListener *listener, Wait *wait)
{
	uint64 before = listener->heard;

	if (listener->server->driver != &local_driver)
		tend_link(listener->server, wait);
	wait_for_nudge(wait);
	listener->heard = listener->channel->heard;
	return listener->heard != before;
}

/* The server keeps the channel's name for a client, so here any notification counts for all. */
void
remote_hear_local(void)
{
	MemoryContext context = CurrentMemoryContext;
	RemoteServer *server = remote_server_local();

	if (!notifyInterruptPending)
		return;
	ProcessNotifyInterrupt(false);
	MemoryContextSwitchTo(context);
	if (server->channels != NULL)
		hear(server->channels, NULL);
}
