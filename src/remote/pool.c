/* pool.c: the servers that this process has used, and their open connections. */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "foreign/foreign.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "pgstream/base/report.h"
#include "pool.h"

#define IDLE_LIFETIME_MS 120000

static RemoteServer *servers;

static const char *
keep(const char *string)
{
	return string ? MemoryContextStrdup(TopMemoryContext, string) : NULL;
}

static bool
same_endpoint(const Endpoint *a, const Endpoint *b)
{
	bool same = a->dialect == b->dialect && a->nattributes == b->nattributes &&
				str_same(a->driver, b->driver) && str_same(a->init_sql, b->init_sql) &&
				str_same(a->band_sql, b->band_sql) && a->connect_timeout_ms == b->connect_timeout_ms;

	for (int i = 0; same && i < a->nattributes; i++)
		same = str_same(a->attributes[i].name, b->attributes[i].name) &&
			   str_same(a->attributes[i].value, b->attributes[i].value);
	return same;
}

static RemoteServer *
add_server(const char *name, const Endpoint *endpoint, const Driver *driver, bool need_password)
{
	RemoteServer *server = MemoryContextAllocZero(TopMemoryContext, sizeof(RemoteServer));
	Endpoint	 *copy = &server->endpoint;

	*copy = *endpoint;
	copy->address = keep(endpoint->address);
	copy->database = keep(endpoint->database);
	copy->driver = keep(endpoint->driver);
	copy->password = keep(endpoint->password);
	copy->init_sql = keep(endpoint->init_sql);
	copy->band_sql = keep(endpoint->band_sql);
	copy->privileged = keep(endpoint->privileged);
	copy->attributes = MemoryContextAlloc(TopMemoryContext, sizeof(Attribute) * endpoint->nattributes);
	for (int i = 0; i < endpoint->nattributes; i++)
		copy->attributes[i] =
			(Attribute){keep(endpoint->attributes[i].name), keep(endpoint->attributes[i].value)};

	server->name = keep(name);
	server->driver = driver;
	server->need_password = need_password;
	dlist_init(&server->idle);
	dlist_init(&server->queue);
	server->next = servers;
	servers = server;
	return server;
}

static void
need_role(Oid role, const char *action, const char *server)
{
	if (!has_privs_of_role(GetUserId(), role))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to %s server \"%s\"", action, server),
				errdetail("Its database is a file on this server."),
				errhint("Ask a superuser to grant you the role %s.", GetUserNameFromId(role, false)));
}

void
remote_check_write(const RemoteServer *server)
{
	if (server->endpoint.dialect->is_file)
		need_role(ROLE_PG_WRITE_SERVER_FILES, "write to", server->name);
}

static void
retire_links(RemoteServer *server)
{
	server->generation++;
	link_close_idle(server, WAIT_FOREVER);
}

static void
definition_changed(Datum argument, int cache, uint32 hash)
{
	for (RemoteServer *server = servers; server != NULL; server = server->next)
	{
		if (server->definitions != NIL && (hash == 0 || list_member_int(server->definitions, (int) hash)))
			retire_links(server);
	}
}

/* Have the server's connections closed when any object that they were made from is changed or dropped. */
static void
watch_definitions(RemoteServer *server, const ForeignServer *foreign)
{
	static const int caches[] = {FOREIGNDATAWRAPPEROID, FOREIGNSERVEROID, USERMAPPINGOID};
	static bool		 registered;
	const Oid		 objects[] = {foreign->fdwid, foreign->serverid,
								  GetUserMapping(GetUserId(), foreign->serverid)->umid};

	for (size_t i = 0; i < lengthof(caches); i++)
	{
		uint32		  hash = GetSysCacheHashValue1(caches[i], ObjectIdGetDatum(objects[i]));
		MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);

		server->definitions = list_append_unique_int(server->definitions, (int) hash);
		MemoryContextSwitchTo(outer);
		if (!registered)
			CacheRegisterSyscacheCallback(caches[i], definition_changed, (Datum) 0);
	}
	registered = true;
}

RemoteServer *
remote_server(Oid serverid, const Options *options)
{
	ForeignServer *foreign = GetForeignServer(serverid);
	const char	  *name = foreign->servername;
	RemoteServer  *server = servers;
	bool		   need_password = !superuser() || options->needs_password;
	Endpoint	   endpoint;
	CoreError	   error;

	if (!endpoint_resolve(options, &endpoint, &error))
		report_error(&error);

	/* SQL of the user's own can attach and write other files. */
	if (endpoint.dialect->is_file)
	{
		need_role(ROLE_PG_READ_SERVER_FILES, "read from", name);
		if (endpoint.init_sql != NULL || option_is_set(options, OPT_QUERY))
			need_role(ROLE_PG_WRITE_SERVER_FILES, "run SQL on", name);
		need_password = false;
	}

	/* Or the user would log in with this server's own identity: its .pgpass, certificate or account. */
	if (need_password && (endpoint.password == NULL || endpoint.password[0] == '\0'))
		ereport(ERROR, errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
				errmsg("only a superuser may use server \"%s\" without a password", name),
				errhint("Add the option \"password\" to the user mapping."));

	remote_close_idle();
	while (server != NULL &&
		   !(server->serverid == serverid && strcmp(server->name, name) == 0 &&
			 server->need_password == need_password && same_endpoint(&server->endpoint, &endpoint)))
		server = server->next;
	if (server == NULL)
		server = add_server(name, &endpoint, endpoint.dialect->odbc_drivers ? &odbc_driver : &libpq_driver,
							need_password);
	server->serverid = serverid;
	watch_definitions(server, foreign);
	return server;
}

RemoteServer *
remote_server_local(void)
{
	static const Endpoint here = {
		.dialect = &dialect_postgres, .address = "this server", .connect_timeout_ms = OPTION_UNLIMITED};
	static RemoteServer *local;

	if (local == NULL)
		local = add_server("", &here, &local_driver, false);
	return local;
}

const Endpoint *
remote_endpoint(const RemoteServer *server)
{
	return &server->endpoint;
}

uint64
remote_epoch(const RemoteServer *server)
{
	return server->epoch;
}

uint64
remote_losses(const RemoteServer *server)
{
	return server->losses;
}

char *
remote_string(const RemoteServer *server, const char *bytes, int length)
{
	char *converted =
		pg_any_to_server(bytes, length, server->driver == &odbc_driver ? PG_UTF8 : GetDatabaseEncoding());

	return converted != bytes ? converted : pnstrdup(bytes, length);
}

void
link_close(Link *link)
{
	MemoryContextDelete(link->context);
}

void
link_close_idle(RemoteServer *server, int64 due_by_ms)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &server->idle)
	{
		Link *link = dlist_container(Link, node, iter.cur);

		if (link->deadline_ms > due_by_ms)
			continue;
		dlist_delete(&link->node);
		link_close(link);
	}
}

void
remote_close_idle(void)
{
	for (RemoteServer *server = servers; server != NULL; server = server->next)
		link_close_idle(server, clock_ms());
}

static ConnectionInfo *
link_info(const Link *link, bool in_transaction)
{
	const RemoteServer *server = link->server;
	ConnectionInfo	   *info = palloc(sizeof(ConnectionInfo));

	*info = (ConnectionInfo){server->serverid, server->name, server->endpoint.address, in_transaction,
							 link->generation != server->generation};
	return info;
}

List *
remote_connections(void)
{
	List *connections = NIL;

	for (RemoteServer *server = servers; server != NULL; server = server->next)
	{
		dlist_iter iter;

		if (server->driver == &local_driver)
			continue;
		if (server->session.link != NULL)
			connections = lappend(connections, link_info(server->session.link, true));
		dlist_foreach(iter, &server->idle)
			connections = lappend(connections, link_info(dlist_container(Link, node, iter.cur), false));
	}
	return connections;
}

void
remote_disconnect(Oid serverid)
{
	for (RemoteServer *server = servers; server != NULL; server = server->next)
	{
		if (server->serverid == serverid || !OidIsValid(serverid))
			retire_links(server);
	}
}

Link *
link_open(RemoteServer *server)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pgstream connection", ALLOCSET_SMALL_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(context);
	Link		 *link = palloc0(sizeof(Link));

	link->server = server;
	link->generation = server->generation;
	link->context = context;
	link->connection = server->driver->create(&server->endpoint, server->need_password);
	link->deadline_ms = clock_after(clock_ms(), server->endpoint.connect_timeout_ms);
	link->ready = server->driver == &local_driver;
	MemoryContextSwitchTo(outer);
	MemoryContextSetParent(context, TopMemoryContext);
	return link;
}

Link *
link_take(RemoteServer *server)
{
	while (!dlist_is_empty(&server->idle))
	{
		Link *link = dlist_container(Link, node, dlist_pop_head_node(&server->idle));

		if (server->driver->is_alive(link->connection))
			return link;
		server->losses++;
		link_close(link);
	}
	return link_open(server);
}

void
link_give_back(Link *link)
{
	if (link->generation != link->server->generation)
	{
		link_close(link);
		return;
	}
	link->deadline_ms = clock_ms() + IDLE_LIFETIME_MS;
	dlist_push_head(&link->server->idle, &link->node);
}

/* The user's init_sql goes first, so that it cannot undo the settings that reading depends on. */
static const char *
setup_statement(const Endpoint *endpoint, int index)
{
	if (endpoint->init_sql != NULL && index-- == 0)
		return endpoint->init_sql;
	if (endpoint->band_sql != NULL && index-- == 0)
		return endpoint->band_sql;
	return endpoint->dialect->session_sql[index];
}

DriverStatus
link_prepare(Link *link, Wait *wait, CoreError *error)
{
	const Driver   *driver = link->server->driver;
	const Endpoint *endpoint = &link->server->endpoint;

	while (!link->ready)
	{
		Rows		 ignored = {0};
		DriverStatus status = link->connected ? driver->receive(link->connection, &ignored, SIZE_MAX, error) :
												driver->connect(link->connection, error);
		const char	*sql;

		if (status == DRIVER_WAIT && clock_ms() < link->deadline_ms)
		{
			wait_for_socket(wait, link->connection->socket, link->connection->events);
			wait_until(wait, link->deadline_ms);
			return DRIVER_WAIT;
		}
		if (status == DRIVER_WAIT)
			(void) core_fail(error, "08001", NULL, "no answer within connect_timeout");
		else if (status == DRIVER_FAILED && link->setup_sent == 1 && endpoint->init_sql != NULL)
			error->hint = "Correct the option \"init_sql\".";
		if (status != DRIVER_DONE)
			return DRIVER_BROKEN;

		link->connected = true;
		sql = setup_statement(endpoint, link->setup_sent++);
		if (sql != NULL)
			driver->send(link->connection, &(Request){.sql = sql});
		else
		{
			link->ready = true;
			link->server->epoch++;
		}
	}
	return DRIVER_DONE;
}
