/*
 * writer_batch.c: many rows in one INSERT, MERGE or COPY.
 *
 * The executor's own batching counts rows and not bytes, is off for COPY
 * before PostgreSQL 16, and waits for each batch.  So rows are held back here
 * instead, as a backlog that is written before anything else uses the server.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "writer_batch.h"

#define DEFAULT_BATCH_ROWS 5000

/* Well under the smallest packet that a MySQL server is likely to take. */
#define BATCH_BYTES ((size_t) 1024 * 1024)

/* A statement that is under way needs a push now and then. */
#define ROWS_PER_POLL 64

typedef struct Batch
{
	MemoryContext context;
	WriteShape	  shape;
	OnConflict	  conflict;
	int			  max_rows;
	int			  nrows;
	size_t		  bytes;
	Parameter	 *parameters;
	int			  room; /* in rows */
	HTAB		 *keys; /* hashes of the keys being merged */
} Batch;

struct Batcher
{
	RemoteBacklog		  backlog; /* must be first */
	MemoryContextCallback cleanup;
	const RemoteRelation *relation;
	bool				  may_copy;
	int					  max_rows;
	Batch				  filling;
	MemoryContext		  sent_context;
	RemoteCall			 *sent;
	bool				  failed;
};

static void
name_table(void *argument)
{
	errcontext("a batch of rows for foreign table \"%s\"", ((const Batcher *) argument)->relation->name);
}

/* Its error may be raised under another statement, and caught there; the rows must not go missing quietly. */
static void
advance_sent(Batcher *batcher, bool to_end)
{
	ErrorContextCallback callback = {.previous = error_context_stack, .callback = name_table, .arg = batcher};
	Wait				 wait;

	if (batcher->failed)
		ereport(ERROR, errcode(ERRCODE_IN_FAILED_SQL_TRANSACTION),
				errmsg("could not write earlier rows to foreign table \"%s\"", batcher->relation->name),
				errhint("Run the statement without the exception handler that caught their error."));
	if (batcher->sent == NULL)
		return;

	batcher->failed = true;
	error_context_stack = &callback;
	wait_reset(&wait);
	if (to_end)
		remote_call_wait(batcher->sent);
	if (remote_call_advance(batcher->sent, &wait))
	{
		batcher->sent = NULL;
		MemoryContextReset(batcher->sent_context);
	}
	error_context_stack = callback.previous;
	batcher->failed = false;
}

static void
add_copy_field(Text *data, WireValue value)
{
	static const char special[] = "\\\t\n\r";
	static const char escapes[] = "\\tnr";

	if (value.data == NULL)
	{
		text_add(data, "\\N");
		return;
	}
	for (const char *at = value.data;; at++)
	{
		size_t plain = strcspn(at, special);

		text_add_bytes(data, at, plain);
		at += plain;
		if (*at == '\0')
			return;
		text_add_char(data, '\\');
		text_add_char(data, escapes[strchr(special, *at) - special]);
	}
}

static Parameter *
copy_data(const Batch *batch)
{
	Parameter *parameter = palloc(sizeof(Parameter));
	int		   ncolumns = batch->shape.ncolumns;
	Text	   data = {0};

	for (int i = 0; i < batch->nrows * ncolumns; i++)
	{
		add_copy_field(&data, batch->parameters[i].value);
		text_add_char(&data, (i + 1) % ncolumns == 0 ? '\n' : '\t');
	}
	*parameter = (Parameter){WIRE_TEXT, {data.data, (int32) data.length}};
	return parameter;
}

static void
send_batch(Batcher *batcher)
{
	Batch		 *batch = &batcher->filling;
	MemoryContext context = batch->context;
	MemoryContext outer = MemoryContextSwitchTo(context);
	Request		  request = {.parameters = batch->parameters};
	Text		  sql = {0};

	if (batcher->may_copy && batch->conflict == CONFLICT_FAIL && batch->nrows > 1)
	{
		write_copy_sql(&sql, &batch->shape);
		request = (Request){.kind = REQUEST_COPY, .parameters = copy_data(batch), .nparameters = 1};
	}
	else
		request.nparameters =
			write_batch_sql(&sql, &batch->shape, batch->nrows, batch->conflict, batch->parameters);
	request.sql = sql.data;

	advance_sent(batcher, true);
	batcher->sent = remote_call_of_backlog(remote_call_request(batcher->relation->server, &request, NULL, 0),
										   &batcher->backlog);
	*batch = (Batch){.context = batcher->sent_context};
	batcher->sent_context = context;
	MemoryContextSwitchTo(outer);
	advance_sent(batcher, false);
}

void
batcher_flush(Batcher *batcher)
{
	if (batcher->filling.nrows > 0)
		send_batch(batcher);
	advance_sent(batcher, true);
	remote_backlog_remove(&batcher->backlog);
}

static void
flush_backlog(RemoteBacklog *backlog)
{
	batcher_flush((Batcher *) backlog);
}

static void
forget_backlog(void *argument)
{
	remote_backlog_remove(argument);
}

Batcher *
batcher_create(const RemoteRelation *relation, bool may_copy)
{
	Batcher *batcher = palloc0(sizeof(Batcher));
	int64	 size = option_number(&relation->options, OPT_BATCH_SIZE);

	PreventCommandIfReadOnly("a write to a foreign server");
	remote_check_write(relation->server);
	batcher->backlog = (RemoteBacklog){
		.server = relation->server, .level = GetCurrentTransactionNestLevel(), .flush = flush_backlog};
	batcher->relation = relation;
	batcher->may_copy = may_copy;
	batcher->max_rows = size > 0 ? (int) size : DEFAULT_BATCH_ROWS;
	batcher->filling.context =
		AllocSetContextCreate(CurrentMemoryContext, "pgstream batch", ALLOCSET_DEFAULT_SIZES);
	batcher->sent_context =
		AllocSetContextCreate(CurrentMemoryContext, "pgstream batch", ALLOCSET_DEFAULT_SIZES);
	batcher->cleanup = (MemoryContextCallback){.func = forget_backlog, .arg = &batcher->backlog};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &batcher->cleanup);
	return batcher;
}

/* Case, trailing spaces and a fraction's last zeros are left out, since the remote may overlook them too. */
static uint32
hash_text(WireValue value)
{
	uint32 hash = 0;
	size_t length = (uint32) value.length;

	while (length > 0 && value.data[length - 1] == ' ')
		length--;
	if (memchr(value.data, '.', length) != NULL)
	{
		while (length > 0 && value.data[length - 1] == '0')
			length--;
		length -= length > 0 && value.data[length - 1] == '.';
	}
	for (size_t i = 0; i < length; i++)
		hash = hash * 131 + pg_ascii_tolower((unsigned char) value.data[i]);
	return hash;
}

/* Note the row's key.  True if the batch may have it already, which ON CONFLICT and MERGE refuse. */
static bool
key_repeats(Batch *batch, const Parameter *row)
{
	uint32 hash = 0;
	bool   found;

	for (int i = 0; i < batch->shape.ncolumns; i++)
	{
		WireValue value = row[i].value;

		if (value.data == NULL || !write_is_key(&batch->shape, batch->shape.columns[i]))
			continue;
		hash = hash_combine(hash, row[i].type == WIRE_TEXT ?
									  hash_text(value) :
									  hash_bytes((const unsigned char *) value.data, value.length));
	}
	(void) hash_search(batch->keys, &hash, HASH_ENTER, &found);
	return found;
}

static void
start_batch(Batcher *batcher, const WriteShape *shape, OnConflict conflict, const Parameter *first)
{
	Batch  *batch = &batcher->filling;
	size_t	size = sizeof(RemoteColumn *) * shape->ncolumns;
	HASHCTL control = {.keysize = sizeof(uint32), .entrysize = sizeof(uint32), .hcxt = batch->context};

	batch->shape = *shape;
	batch->shape.columns = memcpy(MemoryContextAlloc(batch->context, size), shape->columns, size);
	batch->conflict = conflict;
	batch->max_rows = Min(batcher->max_rows, write_max_rows(shape));
	batch->parameters = MemoryContextAlloc(batch->context, sizeof(Parameter));
	if (conflict == CONFLICT_MERGE)
	{
		batch->keys =
			hash_create("pgstream batch keys", 256, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
		(void) key_repeats(batch, first);
	}
}

static bool
has_shape(const Batch *batch, const WriteShape *shape)
{
	return batch->shape.ncolumns == shape->ncolumns &&
		   memcmp(batch->shape.columns, shape->columns, sizeof(RemoteColumn *) * shape->ncolumns) == 0;
}

static void
append_row(Batch *batch, const Parameter *row)
{
	size_t ncolumns = batch->shape.ncolumns;

	if (batch->nrows == batch->room)
	{
		batch->room = batch->room * 2 + 1;
		batch->parameters = repalloc(batch->parameters, sizeof(Parameter) * (ncolumns * batch->room + 1));
	}
	for (size_t i = 0; i < ncolumns; i++)
	{
		Parameter *kept = &batch->parameters[ncolumns * batch->nrows + i];
		char	  *data;

		*kept = row[i];
		if (kept->value.data == NULL)
			continue;
		data = MemoryContextAlloc(batch->context, (size_t) kept->value.length + 1);
		data[kept->value.length] = '\0';
		kept->value.data = memcpy(data, kept->value.data, kept->value.length);
	}
	batch->nrows++;
}

void
batcher_add(Batcher *batcher, const WriteShape *shape, OnConflict conflict, const Parameter *row)
{
	Batch *batch = &batcher->filling;
	size_t bytes = 0;

	for (int i = 0; i < shape->ncolumns; i++)
		bytes += sizeof(Parameter) + row[i].value.length;
	remote_backlog_add(&batcher->backlog);

	if (batch->nrows > 0 && (batch->bytes + bytes > BATCH_BYTES || !has_shape(batch, shape) ||
							 (batch->keys != NULL && key_repeats(batch, row))))
		send_batch(batcher);
	if (batch->nrows == 0)
		start_batch(batcher, shape, conflict, row);
	append_row(batch, row);
	batch->bytes += bytes;

	if (batch->nrows == batch->max_rows)
		send_batch(batcher);
	else if (batch->nrows % ROWS_PER_POLL == 0)
		advance_sent(batcher, false);
}
