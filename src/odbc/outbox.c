/*
 * outbox.c: sending to the backend.
 *
 * The kernel may grant a socket room for little more than one frame.  The rest
 * wait here, so that a whole page is converted while the backend writes the last.
 */
#include "outbox.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "pgstream/core/alloc.h"
#include "pgstream/core/odbc_protocol.h"

#define READ_AHEAD_BYTES ((size_t) 8 * 1024 * 1024)

static void
send_bytes(Outbox *outbox, int flags)
{
	Text *bytes = &outbox->bytes;

	while (outbox->sent < bytes->length)
	{
		ssize_t count =
			send(ODBC_HELPER_SOCKET, bytes->data + outbox->sent, bytes->length - outbox->sent, flags);

		if (count >= 0)
			outbox->sent += (size_t) count;
		else if (errno == EAGAIN)
			return;
		else if (errno != EINTR)
			_Exit(EXIT_SUCCESS);
	}

	outbox->sent = bytes->length = 0;
	if (bytes->capacity > 4 * READ_AHEAD_BYTES)
	{
		core_free(bytes->data);
		*bytes = (Text){0};
	}
}

void
outbox_offer(Outbox *outbox)
{
	send_bytes(outbox, MSG_NOSIGNAL | (outbox->bytes.length < READ_AHEAD_BYTES ? MSG_DONTWAIT : 0));
}

void
outbox_flush(Outbox *outbox)
{
	send_bytes(outbox, MSG_NOSIGNAL);
}
