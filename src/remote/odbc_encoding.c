/* odbc_encoding.c: converting statements for the ODBC helper, and its messages for the database. */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "common/string.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#include "odbc_encoding.h"

static bool
needs_conversion(const char *string)
{
	return GetDatabaseEncoding() != PG_UTF8 && GetDatabaseEncoding() != PG_SQL_ASCII && !pg_is_ascii(string);
}

char *
odbc_to_utf8(const char *string)
{
	MemoryContext context = CurrentMemoryContext;
	bool		  own_transaction;
	char		 *converted;

	if (string == NULL)
		return NULL;
	if (!needs_conversion(string))
		return pstrdup(string);

	/* The conversion is found in the catalog, and a worker may be between batches. */
	own_transaction = !IsTransactionOrTransactionBlock();
	if (own_transaction)
		StartTransactionCommand();
	MemoryContextSwitchTo(context);
	converted = pg_server_to_any(string, (int) strlen(string), PG_UTF8);
	if (own_transaction)
		CommitTransactionCommand();
	MemoryContextSwitchTo(context);
	return converted == string ? pstrdup(string) : converted;
}

/* Append one valid character, if the conversion "proc" has an equivalent for it. */
static bool
append_converted(StringInfo out, Oid proc, const char *character, int length)
{
	unsigned char converted[MAX_MULTIBYTE_CHAR_LEN * MAX_CONVERSION_GROWTH + 1];

	if (!OidIsValid(proc) ||
		pg_do_encoding_conversion_buf(proc, PG_UTF8, GetDatabaseEncoding(),
									  (unsigned char *) unconstify(char *, character), length, converted,
									  sizeof(converted), true) != length)
		return false;
	appendStringInfoString(out, (char *) converted);
	return true;
}

char *
odbc_from_utf8(const char *string)
{
	StringInfoData out;
	bool		   convert;
	Oid			   proc = InvalidOid;

	if (string == NULL)
		return NULL;
	convert = needs_conversion(string);
	if (convert && IsTransactionState())
		proc = FindDefaultConversionProc(PG_UTF8, GetDatabaseEncoding());

	initStringInfo(&out);
	for (const char *end = string + strlen(string); string < end;)
	{
		int length = pg_encoding_verifymbchar(PG_UTF8, string, (int) (end - string));

		if (length == 1 || (length > 1 && !convert))
			appendBinaryStringInfo(&out, string, length);
		else if (length < 0 || !append_converted(&out, proc, string, length))
			appendStringInfoChar(&out, '?');
		string += Max(length, 1);
	}
	return out.data;
}
