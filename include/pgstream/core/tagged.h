/*
 * tagged.h: values that a driver cannot deliver as they are.
 *
 * Where Dialect.tags_values is set, a text field that begins with TAG holds a
 * double's digits, a JSON string, TAG_NOT_A_TIME and a constant, or TAG_IN_UTC and a time.
 */
#ifndef PGSTREAM_CORE_TAGGED_H
#define PGSTREAM_CORE_TAGGED_H

#include "pgstream/core/rows.h"

#define TAG '\x01'
#define TAG_STRING '"'
#define TAG_NOT_A_TIME '!'
#define TAG_IN_UTC 'Z'

/* The bytes that a tagged JSON string stands for.  Only ASCII may be written as \u escapes. */
extern WireValue tagged_string(WireValue value);

#endif
