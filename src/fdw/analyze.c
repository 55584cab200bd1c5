/* analyze.c: ANALYZE of a foreign table.  Every row is fetched, and only those sampled are decoded. */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/sampling.h"

#include "read.h"

typedef struct Sample
{
	HeapTuple		  *rows;
	int				   capacity;
	double			   seen;
	double			   to_skip; /* negative if it is yet to be drawn */
	ReservoirStateData state;
} Sample;

/* Where the next row goes in the sample, or -1. */
static int
choose_place(Sample *sample)
{
	double earlier = sample->seen++;
	int	   place;

	if (earlier < sample->capacity)
		return (int) earlier;
	if (sample->to_skip < 0)
		sample->to_skip = reservoir_get_next_S(&sample->state, earlier, sample->capacity);
	if (sample->to_skip-- > 0)
		return -1;
	place = (int) (sample->capacity * sampler_random_fract(&sample->state.randstate));
	heap_freetuple(sample->rows[place]);
	return place;
}

static int
acquire_rows(Relation relation, int level, HeapTuple *rows, int capacity, double *live, double *dead)
{
	MemoryContext	 outer = CurrentMemoryContext;
	MemoryContext	 context = AllocSetContextCreate(outer, "pgstream analyze", ALLOCSET_DEFAULT_SIZES);
	MemoryContext	 row_context = AllocSetContextCreate(context, "pgstream row", ALLOCSET_DEFAULT_SIZES);
	TupleDesc		 desc = RelationGetDescr(relation);
	Datum			*values = palloc(sizeof(Datum) * desc->natts);
	bool			*nulls = palloc(sizeof(bool) * desc->natts);
	Sample			 sample = {.rows = rows, .capacity = capacity, .to_skip = -1};
	RemoteQuery		 query = {.limit = NO_LIMIT};
	Reader			*reader;
	const WireValue *fields;

	MemoryContextSwitchTo(context);
	query.described = describe_cached(
		relation_for_user(RelationGetRelid(relation), relation->rd_rel->relowner, false), false);
	query.table = query.described->table;
	query.projection = projection_create(query.described->relation, query.table, NULL);
	(void) paging_choose(&query, &(Deparser){.described = query.described}, NIL);
	reader = reader_start(&query, remote_watch(query.described->relation->server, NULL, NULL));

	reservoir_init_selection_state(&sample.state, capacity);
	while ((fields = reader_next(reader)) != NULL)
	{
		int place = choose_place(&sample);

		if (place < 0)
			continue;
		MemoryContextSwitchTo(row_context);
		projection_decode(query.projection, fields, values, nulls);
		MemoryContextSwitchTo(outer);
		rows[place] = heap_form_tuple(desc, values, nulls);
		MemoryContextReset(row_context);
	}
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(context);

	*live = sample.seen;
	*dead = 0;
	capacity = (int) Min(sample.seen, capacity);
	ereport(level, errmsg("\"%s\": table contains %.0f rows, %d rows in sample",
						  RelationGetRelationName(relation), sample.seen, capacity));
	return capacity;
}

bool
analyze_table(Relation relation, AcquireSampleRowsFunc *acquire, BlockNumber *pages)
{
	/* Pages only weigh this table against others with the same parent; go by its last count. */
	*pages = (BlockNumber) (1 + Max(relation->rd_rel->reltuples, 0) / 100);
	*acquire = acquire_rows;
	return true;
}
