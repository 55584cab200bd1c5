/*
 * alloc.h: memory for the code in core/.
 *
 * Each program links one implementation: the extension allocates in the
 * current memory context, and the others use malloc.  None returns NULL.
 */
#ifndef PGSTREAM_CORE_ALLOC_H
#define PGSTREAM_CORE_ALLOC_H

#include <stddef.h>

/* Zeroed memory. */
extern void *core_alloc(size_t size);

/* Both take NULL.  Memory that core_realloc adds is not zeroed. */
extern void *core_realloc(void *memory, size_t size);
extern void	 core_free(void *memory);

#define CORE_LENGTH(array) ((int) (sizeof(array) / sizeof((array)[0])))

#endif
