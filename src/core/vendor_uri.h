/* vendor_uri.h: how SQL Server, Oracle and Teradata are addressed.  Each serves the like member of Dialect. */
#ifndef PGSTREAM_CORE_VENDOR_URI_H
#define PGSTREAM_CORE_VENDOR_URI_H

#include "pgstream/core/endpoint.h"

extern const DialectSetting sqlserver_settings[];
extern char				   *sqlserver_standard_uri(char *rest, CoreError *error);
extern bool					sqlserver_finish_endpoint(Endpoint *endpoint, CoreError *error);
extern bool sqlserver_check_driver(const Endpoint *endpoint, const char *driver, CoreError *error);

extern const DialectSetting oracle_settings[];
extern char				   *oracle_standard_uri(char *rest, CoreError *error);
extern bool					oracle_finish_endpoint(Endpoint *endpoint, CoreError *error);

extern const DialectSetting teradata_settings[];
extern char				   *teradata_standard_uri(char *rest, CoreError *error);
extern bool					teradata_finish_endpoint(Endpoint *endpoint, CoreError *error);

/* The statement that sets the option teradata_query_band; NULL if that is malformed. */
extern const char *teradata_band_sql(const char *band, CoreError *error);

#endif
