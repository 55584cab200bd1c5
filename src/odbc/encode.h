/* encode.h: from a driver's buffers to the layout of rows.h. */
#ifndef PGSTREAM_ODBC_ENCODE_H
#define PGSTREAM_ODBC_ENCODE_H

#include "block.h"

/* Append one of the rows just fetched.  A failure leaves part of it in "out". */
extern bool encode_row(const Block *block, size_t row, Text *out, CoreError *error);

#endif
