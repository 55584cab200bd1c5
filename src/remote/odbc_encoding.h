/* odbc_encoding.h: between the database's encoding and the helper's, which is UTF-8. */
#ifndef PGSTREAM_REMOTE_ODBC_ENCODING_H
#define PGSTREAM_REMOTE_ODBC_ENCODING_H

/* Both take NULL, return a copy, and need no transaction. */
extern char *odbc_to_utf8(const char *string);

/* For messages: whatever is invalid, or has no equivalent, becomes a question mark. */
extern char *odbc_from_utf8(const char *string);

#endif
