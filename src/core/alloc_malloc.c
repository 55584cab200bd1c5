/* alloc_malloc.c: core/'s memory in programs other than the server.  Running out ends the program. */
#include "pgstream/core/alloc.h"

#include <stdio.h>
#include <stdlib.h>

static void *
checked(void *memory)
{
	if (memory == NULL)
	{
		(void) fputs("pgstream: out of memory\n", stderr);
		_Exit(1);
	}
	return memory;
}

void *
core_alloc(size_t size)
{
	return checked(calloc(1, size > 0 ? size : 1));
}

void *
core_realloc(void *memory, size_t size)
{
	return checked(realloc(memory, size > 0 ? size : 1));
}

void
core_free(void *memory)
{
	free(memory);
}
