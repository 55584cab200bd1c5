/* call.c: one script or one query, from borrowing a connection to giving it back. */
#include "postgres.h"

#include "pgstream/base/report.h"
#include "pool.h"

/* How many connections to one server the pumps of one worker share. */
#define SHARED_CONNECTIONS 4

struct RemoteCall
{
	RemoteServer		 *server;
	MemoryContext		  context;
	MemoryContextCallback cleanup;

	Script	 script;
	TextRows results[SCRIPT_MAX_STATEMENTS];
	Rows	 text;

	const WireField *fields;
	int				 nfields;
	Rows			*rows;
	size_t			 max_bytes;

	bool	   shared;
	dlist_node node;
	bool	   queued;
	bool	   has_turn;

	Link *link;
	bool  may_retry; /* the link was an idle one, and has not answered yet */
	int	  current;
	bool  sent;
};

/* A link in mid-call may have a statement or a transaction open, so only a finished call's is used again. */
static void
release(void *argument)
{
	RemoteCall *call = argument;

	if (call->link != NULL && remote_call_is_done(call))
		link_give_back(call->link);
	else if (call->link != NULL)
		link_close(call->link);
	call->link = NULL;

	if (call->queued)
		dlist_delete(&call->node);
	if (call->has_turn)
		call->server->nshared--;
	if ((call->queued || call->has_turn) && !dlist_is_empty(&call->server->queue))
		wait_nudge();
	call->queued = call->has_turn = false;
}

RemoteCall *
remote_call_script(RemoteServer *server, const Script *script)
{
	RemoteCall *call = palloc0(sizeof(RemoteCall));

	call->server = server;
	call->context = CurrentMemoryContext;
	call->script = *script;
	call->rows = &call->text;
	call->max_bytes = SIZE_MAX;
	call->cleanup = (MemoryContextCallback){.func = release, .arg = call};
	MemoryContextRegisterResetCallback(call->context, &call->cleanup);
	return call;
}

RemoteCall *
remote_call_text(RemoteServer *server, const char *sql)
{
	return remote_call_script(server, &(Script){.count = 1, .sql = {sql}});
}

RemoteCall *
remote_call_rows(RemoteServer *server, const char *sql, const WireField *fields, int nfields, Rows *rows,
				 size_t max_bytes)
{
	RemoteCall *call = remote_call_text(server, sql);

	call->fields = fields;
	call->nfields = nfields;
	call->rows = rows;
	call->max_bytes = max_bytes;
	return call;
}

RemoteCall *
remote_call_shared(RemoteCall *call)
{
	call->shared = call->server->driver != &local_driver;
	return call;
}

bool
remote_call_is_done(const RemoteCall *call)
{
	return call->current == call->script.count;
}

void
remote_call_abandon(RemoteCall *call)
{
	release(call);
}

const TextRows *
remote_call_results(const RemoteCall *call)
{
	return call->results;
}

const char *
remote_call_waiting_on(const RemoteCall *call)
{
	if (call->queued)
		return "a free connection to the source";
	return call->link != NULL && !call->link->ready ? "connecting to the source" :
													  "an answer from the source";
}

/* First come, first served, so that a pump in a long backfill cannot keep a connection to itself. */
static bool
take_turn(RemoteCall *call, Wait *wait)
{
	RemoteServer *server = call->server;

	if (!call->shared || call->has_turn)
		return true;
	if (!call->queued)
		dlist_push_tail(&server->queue, &call->node);
	call->queued = true;
	if (server->nshared >= SHARED_CONNECTIONS || dlist_head_node(&server->queue) != &call->node)
	{
		wait_for_nudge(wait);
		return false;
	}

	dlist_delete(&call->node);
	call->queued = false;
	call->has_turn = true;
	server->nshared++;
	if (!dlist_is_empty(&server->queue))
		wait_nudge();
	return true;
}

static void
keep_result(RemoteCall *call)
{
	TextRows *result = &call->results[call->current];

	if (!rows_to_text(&call->text, result))
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("server \"%s\" sent a malformed row", call->server->name));
	for (int i = 0; i < result->nrows * result->ncolumns; i++)
	{
		if (result->values[i] != NULL)
			result->values[i] =
				remote_string(call->server, result->values[i], (int) strlen(result->values[i]));
	}
}

/* Run the current statement as far as it goes.  A fault that is neither allowed nor worth a new connection is raised. */
static DriverStatus
run_statement(RemoteCall *call)
{
	Connection	*connection = call->link->connection;
	CoreError	 error = {0};
	DriverStatus status;

	if (!call->sent)
		connection->driver->send(connection, call->script.sql[call->current], call->fields, call->nfields);
	call->sent = true;
	status = connection->driver->receive(connection, call->rows, call->max_bytes, &error);
	call->may_retry &= call->rows->count == 0;

	if (status == DRIVER_DONE)
		keep_result(call);
	else if (status == DRIVER_FAILED && call->script.may_fail[call->current] &&
			 !fault_is_transient(sqlstate_code(error.sqlstate)))
		call->results[call->current].nrows = -1;
	else if (status == DRIVER_FAILED || status == DRIVER_BROKEN)
	{
		if (status == DRIVER_BROKEN)
			link_close_idle(call->server, WAIT_FOREVER);
		if (status == DRIVER_FAILED || !call->may_retry)
			remote_raise(call->server, &error, false);
		return DRIVER_BROKEN;
	}
	else
		return status;

	call->text = (Rows){0};
	call->current++;
	call->sent = call->may_retry = false;
	return DRIVER_DONE;
}

static bool
advance(RemoteCall *call, Wait *wait)
{
	while (!remote_call_is_done(call))
	{
		CoreError	 error = {0};
		DriverStatus status;

		if (!take_turn(call, wait))
			return false;
		if (call->link == NULL)
		{
			call->link = link_take(call->server);
			call->may_retry = call->link->ready;
			call->sent = false;
		}

		status = link_prepare(call->link, wait, &error);
		if (status == DRIVER_BROKEN)
			remote_raise(call->server, &error, true);
		if (status == DRIVER_WAIT)
			return false;

		status = run_statement(call);
		if (status == DRIVER_WAIT)
			wait_for_socket(wait, call->link->connection->socket, call->link->connection->events);
		if (status == DRIVER_WAIT || status == DRIVER_FULL)
			return status == DRIVER_FULL;
		if (status == DRIVER_BROKEN)
		{
			/* It died while it was idle. */
			link_close(call->link);
			call->link = NULL;
		}
	}
	release(call);
	return true;
}

bool
remote_call_advance(RemoteCall *call, Wait *wait)
{
	MemoryContext outer = MemoryContextSwitchTo(call->context);
	bool		  ready = advance(call, wait);

	MemoryContextSwitchTo(outer);
	return ready;
}

void
remote_call_wait(RemoteCall *call)
{
	Wait wait;

	for (wait_reset(&wait); !remote_call_advance(call, &wait); wait_reset(&wait))
		wait_sleep(&wait);
}
