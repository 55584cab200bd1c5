/* alloc.c: core/'s memory inside the server, where it belongs to the current memory context. */
#include "postgres.h"

#include "pgstream/core/alloc.h"

void *
core_alloc(size_t size)
{
	return MemoryContextAllocExtended(CurrentMemoryContext, size, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

void *
core_realloc(void *memory, size_t size)
{
	return memory == NULL ? MemoryContextAllocHuge(CurrentMemoryContext, size) : repalloc_huge(memory, size);
}

void
core_free(void *memory)
{
	if (memory != NULL)
		pfree(memory);
}
