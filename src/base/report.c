/* report.c: raising errors that arrived as values, and telling which are worth a retry. */
#include "postgres.h"

#include "pgstream/base/report.h"

int
sqlstate_code(const char *sqlstate)
{
	if (strlen(sqlstate) != 5)
		return ERRCODE_FDW_ERROR;
	return MAKE_SQLSTATE(sqlstate[0], sqlstate[1], sqlstate[2], sqlstate[3], sqlstate[4]);
}

void
report_error(const CoreError *error)
{
	ereport(ERROR, errcode(sqlstate_code(error->sqlstate)), errmsg_internal("%s", error->message),
			error->detail ? errdetail_internal("%s", error->detail) : 0,
			error->hint ? errhint("%s", error->hint) : 0);
	pg_unreachable();
}

bool
fault_is_transient(int sqlerrcode)
{
	switch (ERRCODE_TO_CATEGORY(sqlerrcode))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_TRANSACTION_ROLLBACK:
			return true;
		default:
			break;
	}
	switch (sqlerrcode)
	{
		case ERRCODE_LOCK_NOT_AVAILABLE:
		case ERRCODE_TOO_MANY_CONNECTIONS:
		case ERRCODE_QUERY_CANCELED:
		case ERRCODE_ADMIN_SHUTDOWN:
		case ERRCODE_CRASH_SHUTDOWN:
		case ERRCODE_CANNOT_CONNECT_NOW:
		case ERRCODE_IDLE_SESSION_TIMEOUT:
		case ERRCODE_FDW_INCONSISTENT_DESCRIPTOR_INFORMATION:
			return true;
		default:
			return false;
	}
}
