/* tagged.c: reading the values that tagged.h describes. */
#include "pgstream/core/tagged.h"

#include <stdlib.h>
#include <string.h>

WireValue
tagged_string(WireValue value)
{
	static const char letters[] = "b\bf\fn\nr\rt\t";
	const char		 *end = value.data + value.length - 1;
	Text			  plain = {0};

	for (const char *c = value.data + 2; c < end; c++)
	{
		char next = *c;

		if (next == '\\' && c[1] == 'u' && end - c >= 6)
		{
			next = (char) strtol((char[]){c[4], c[5], '\0'}, NULL, 16);
			c += 5;
		}
		else if (next == '\\')
		{
			const char *letter = strchr(letters, *++c);

			next = *(letter != NULL && *c >= 'a' ? letter + 1 : c);
		}
		text_add_char(&plain, next);
	}
	return (WireValue){text_string(&plain), (int32_t) plain.length};
}
