/*
 * odbc_driver.c: a connection through an ODBC helper, from the backend's side.
 *
 * A frame is gathered here and checked before any of it reaches the caller,
 * who therefore sees only whole rows and may take them away between calls.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "storage/latch.h"
#include "utils/memutils.h"

#include "driver.h"
#include "odbc_encoding.h"
#include "odbc_process.h"
#include "pgstream/core/odbc_protocol.h"

typedef struct OdbcConnection
{
	Connection			  base;
	const Endpoint		 *endpoint;
	MemoryContext		  context;
	MemoryContextCallback cleanup;
	OdbcProcess			  process;
	bool				  started;
	bool				  busy; /* a request has not had its last answer */
	int					  nfields;

	Text   request;
	size_t request_sent;

	/* The frame being read.  "type" and "length" are known once the header is whole. */
	char		  header[ODBC_HEADER_BYTES];
	size_t		  header_read;
	OdbcFrameType type;
	size_t		  length;
	Text		  body;
} OdbcConnection;

/* Cancel the statement and end the helper.  Never throws, and is safe twice. */
static void
release(void *argument)
{
	static const char cancel[ODBC_HEADER_BYTES] = {ODBC_CANCEL};
	OdbcConnection	 *connection = argument;

	/* If this is not sent, closing the socket has the same effect. */
	if (connection->process.pid != 0 && connection->busy &&
		connection->request_sent == connection->request.length)
		(void) send(connection->process.socket, cancel, sizeof(cancel), MSG_NOSIGNAL);
	connection->base.socket = PGINVALID_SOCKET;
	odbc_process_end(&connection->process);
}

static DriverStatus
helper_lost(OdbcConnection *connection, CoreError *error)
{
	release(connection);
	(void) core_fail(error, "08006", NULL, "ODBC helper program ended unexpectedly");
	if (connection->process.status != 0)
		error->detail = psprintf("The %s.", wait_result_to_str(connection->process.status));
	return DRIVER_BROKEN;
}

static DriverStatus
helper_garbled(OdbcConnection *connection, CoreError *error)
{
	release(connection);
	(void) core_fail(error, "08006", NULL, "invalid message from ODBC helper program");
	return DRIVER_BROKEN;
}

static DriverStatus
wait_for(OdbcConnection *connection, uint32 events)
{
	connection->base.events = events;
	return DRIVER_WAIT;
}

/* Send what the socket takes of the request.  WAIT, DONE, or BROKEN with no error filled in. */
static DriverStatus
write_request(OdbcConnection *connection)
{
	const Text *request = &connection->request;

	while (connection->request_sent < request->length)
	{
		ssize_t count = send(connection->process.socket, request->data + connection->request_sent,
							 request->length - connection->request_sent, MSG_NOSIGNAL);

		if (count >= 0)
			connection->request_sent += (size_t) count;
		else if (errno == EAGAIN)
			return wait_for(connection, WL_SOCKET_WRITEABLE);
		else if (errno != EINTR)
			return DRIVER_BROKEN;
	}
	connection->base.events = WL_SOCKET_READABLE;
	return DRIVER_DONE;
}

/* Read until "*have" reaches "want": WAIT, DONE or BROKEN. */
static DriverStatus
read_bytes(OdbcConnection *connection, char *bytes, size_t *have, size_t want, CoreError *error)
{
	while (*have < want)
	{
		ssize_t count = recv(connection->process.socket, bytes + *have, want - *have, 0);

		if (count > 0)
			*have += (size_t) count;
		else if (count < 0 && errno == EAGAIN)
			return wait_for(connection, WL_SOCKET_READABLE);
		else if (count == 0 || errno != EINTR)
			return helper_lost(connection, error);
	}
	return DRIVER_DONE;
}

/* Go on with the request, then with the next frame of its answer; DONE when that is whole. */
static DriverStatus
read_frame(OdbcConnection *connection, CoreError *error)
{
	Text		*body = &connection->body;
	DriverStatus status = connection->process.pid == 0 ? DRIVER_BROKEN : write_request(connection);

	if (status == DRIVER_BROKEN)
		return helper_lost(connection, error);
	if (status == DRIVER_DONE)
		status =
			read_bytes(connection, connection->header, &connection->header_read, ODBC_HEADER_BYTES, error);
	if (status != DRIVER_DONE)
		return status;
	if (!odbc_get_header(connection->header, &connection->type, &connection->length))
		return helper_garbled(connection, error);

	text_reserve(body, connection->length - body->length);
	return read_bytes(connection, body->data, &body->length, connection->length, error);
}

/* Empty a buffer.  It stays in the connection's context, but keeps no room that one long value took. */
static void
reset_buffer(const OdbcConnection *connection, Text *buffer)
{
	buffer->length = 0;
	if (buffer->data == NULL || buffer->capacity > 4 * ODBC_ROWS_BYTES)
	{
		Text old = *buffer;

		*buffer = (Text){MemoryContextAllocZero(connection->context, 1), 0, 1};
		if (old.data != NULL)
			pfree(old.data);
	}
}

static void
forget_frame(OdbcConnection *connection)
{
	connection->header_read = 0;
	reset_buffer(connection, &connection->body);
}

static bool
ends_connection(const char *sqlstate)
{
	return strncmp(sqlstate, "08", 2) == 0 || strncmp(sqlstate, "57P0", 4) == 0;
}

/* Take the frame that was read as the last of its answer. */
static DriverStatus
finish_request(OdbcConnection *connection, CoreError *error)
{
	DriverStatus status = DRIVER_DONE;

	if (connection->type != ODBC_DONE)
	{
		if (connection->type != ODBC_ERROR || !odbc_get_error(&connection->body, error))
			return helper_garbled(connection, error);
		error->message = odbc_from_utf8(error->message);
		error->detail = odbc_from_utf8(error->detail);
		error->hint = odbc_from_utf8(error->hint);
		status = ends_connection(error->sqlstate) ? DRIVER_BROKEN : DRIVER_FAILED;
	}

	connection->base.affected =
		status == DRIVER_DONE && connection->length == 8 ? (int64) wire_get(connection->body.data, 8) : -1;
	forget_frame(connection);
	reset_buffer(connection, &connection->request);
	connection->request_sent = 0;
	connection->busy = false;
	return status;
}

static Connection *
odbc_create(const Endpoint *endpoint, bool need_password)
{
	OdbcConnection *connection = palloc0(sizeof(OdbcConnection));

	/* ODBC cannot tell whether the source asked for the password. */
	(void) need_password;

	connection->base = (Connection){&odbc_driver, PGINVALID_SOCKET, WL_SOCKET_READABLE};
	connection->endpoint = endpoint;
	connection->context = CurrentMemoryContext;
	reset_buffer(connection, &connection->request);
	reset_buffer(connection, &connection->body);
	connection->cleanup = (MemoryContextCallback){.func = release, .arg = connection};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &connection->cleanup);
	return &connection->base;
}

static void
queue_connect(OdbcConnection *connection)
{
	Endpoint utf8 = *connection->endpoint;

	utf8.driver = odbc_to_utf8(utf8.driver);
	utf8.attributes = palloc(sizeof(Attribute) * (size_t) utf8.nattributes);
	for (int i = 0; i < utf8.nattributes; i++)
	{
		const Attribute *attribute = &connection->endpoint->attributes[i];

		utf8.attributes[i] = (Attribute){odbc_to_utf8(attribute->name), odbc_to_utf8(attribute->value)};
	}
	odbc_put_connect(&connection->request, &utf8);
	connection->busy = true;
}

static DriverStatus
odbc_connect(Connection *base, CoreError *error)
{
	OdbcConnection *connection = (OdbcConnection *) base;
	DriverStatus	status;

	if (!connection->started)
	{
		queue_connect(connection);
		connection->started = true;
		if (!odbc_process_start(&connection->process, error))
			return DRIVER_BROKEN;
		base->socket = connection->process.socket;
	}

	status = read_frame(connection, error);
	if (status == DRIVER_DONE)
		status = finish_request(connection, error);
	return status == DRIVER_FAILED ? DRIVER_BROKEN : status;
}

static void
odbc_send(Connection *base, const Request *request)
{
	OdbcConnection *connection = (OdbcConnection *) base;
	MemoryContext	scratch =
		AllocSetContextCreate(CurrentMemoryContext, "pgstream request", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(scratch);
	Parameter	 *parameters = palloc(sizeof(Parameter) * request->nparameters);
	Request		  utf8 = *request;

	utf8.sql = odbc_to_utf8(request->sql);
	utf8.parameters = parameters;
	for (int i = 0; i < request->nparameters; i++)
	{
		WireValue *value = &parameters[i].value;

		parameters[i] = request->parameters[i];
		if (parameters[i].type != WIRE_TEXT || value->data == NULL)
			continue;
		value->data = odbc_to_utf8(value->data);
		value->length = (int32) strlen(value->data);
	}

	Assert(!connection->busy);
	odbc_put_query(&connection->request, &utf8);
	connection->busy = true;
	connection->nfields = request->nfields;
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(scratch);

	/* Let the source start at once.  A failure will happen again in odbc_receive, which can report it. */
	if (connection->process.pid != 0)
		(void) write_request(connection);
}

static DriverStatus
odbc_receive(Connection *base, Rows *rows, size_t max_bytes, CoreError *error)
{
	OdbcConnection *connection = (OdbcConnection *) base;

	do
	{
		DriverStatus status = read_frame(connection, error);
		int64		 count;

		if (status != DRIVER_DONE)
			return status;
		if (connection->type != ODBC_ROWS)
			return finish_request(connection, error);

		count = odbc_count_rows(&connection->body, connection->nfields);
		if (count < 0)
			return helper_garbled(connection, error);
		text_add_bytes(&rows->bytes, connection->body.data, connection->body.length);
		rows->count += count;
		forget_frame(connection);
	} while (rows->bytes.length < max_bytes);
	return DRIVER_FULL;
}

/* An idle helper says nothing.  That the source has gone shows only at the next statement. */
static bool
odbc_is_alive(Connection *base)
{
	const OdbcConnection *connection = (OdbcConnection *) base;
	char				  byte;

	return connection->process.pid != 0 && recv(connection->process.socket, &byte, 1, MSG_PEEK) < 0 &&
		   (errno == EAGAIN || errno == EINTR);
}

const Driver odbc_driver = {
	.create = odbc_create,
	.connect = odbc_connect,
	.send = odbc_send,
	.receive = odbc_receive,
	.is_alive = odbc_is_alive,
};
