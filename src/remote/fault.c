/* fault.c: turning what a driver reports into an error that says what to do, and holds no secret. */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "pgstream/base/report.h"
#include "pool.h"

/* Blanking out a shorter password would garble the message, and so give it away. */
#define SHORTEST_BLANKED 4

static const char *
next_step(int code, bool connecting)
{
	if (ERRCODE_TO_CATEGORY(code) == ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION)
		return "Check \"user_name\" and \"password\" in the user mapping, and that the source lets this host log in.";
	if (code == ERRCODE_UNDEFINED_DATABASE || (connecting && code == ERRCODE_INSUFFICIENT_PRIVILEGE))
		return "Check the database in the server's \"uri\" option, and that the source's user may use it.";
	if (code == ERRCODE_INSUFFICIENT_PRIVILEGE)
		return "Grant the source's user SELECT on the table.";
	if (code == ERRCODE_UNDEFINED_TABLE || code == ERRCODE_UNDEFINED_COLUMN)
		return "Check the options \"schema_name\", \"table_name\" and \"column_name\" against the source.";
	if (connecting && ERRCODE_TO_CATEGORY(code) == ERRCODE_CONNECTION_EXCEPTION)
		return "Check that the source is running, and the host and port in the server's \"uri\" option.";
	return fault_is_transient(code) ? "Try again." : NULL;
}

/* A refusal comes before the encoding is agreed, so its bytes may not be valid here. */
static const char *
make_safe(const char *string, const char *password)
{
	bool blank = password != NULL && strlen(password) >= SHORTEST_BLANKED;
	bool valid = string != NULL && pg_verifymbstr(string, (int) strlen(string), true);
	Text safe = {0};

	if (string == NULL)
		return NULL;
	while (*string != '\0')
	{
		if (blank && str_take(&string, password))
			text_add(&safe, "********");
		else
		{
			text_add_bytes(&safe, valid || !IS_HIGHBIT_SET(*string) ? string : "?", 1);
			string++;
		}
	}
	return text_string(&safe);
}

void
remote_raise(const RemoteServer *server, const CoreError *error, bool connecting)
{
	CoreError	raised = *error;
	const char *cause = make_safe(error->message, server->endpoint.password);

	if (connecting)
		raised.message = psprintf("could not connect to server \"%s\" at %s: %s", server->name,
								  server->endpoint.address, cause);
	else
		raised.message = psprintf("could not read from server \"%s\": %s", server->name, cause);
	raised.detail = make_safe(error->detail, server->endpoint.password);
	if (raised.hint == NULL)
		raised.hint = next_step(sqlstate_code(error->sqlstate), connecting);
	report_error(&raised);
}

static const char *
next_step_in_writing(int code)
{
	if (code == ERRCODE_INSUFFICIENT_PRIVILEGE)
		return "Grant the remote user the right to make this change.";
	if (code == ERRCODE_READ_ONLY_SQL_TRANSACTION)
		return "Point the server's \"uri\" option at a database that takes writes.";
	if (ERRCODE_TO_CATEGORY(code) == ERRCODE_DATA_EXCEPTION ||
		ERRCODE_TO_CATEGORY(code) == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION)
		return "Correct the row, or the remote table's definition.";
	return next_step(code, false);
}

void
remote_raise_write(const RemoteServer *server, const CoreError *error)
{
	CoreError raised = *error;

	raised.message = psprintf("could not write to server \"%s\": %s", server->name,
							  make_safe(error->message, server->endpoint.password));
	raised.detail = make_safe(error->detail, server->endpoint.password);
	if (raised.hint == NULL)
		raised.hint = next_step_in_writing(sqlstate_code(error->sqlstate));
	report_error(&raised);
}
