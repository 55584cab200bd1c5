-- options_query, cached connections, and what an ordinary role may do with them.
CREATE EXTENSION pgstream;
CREATE ROLE reader LOGIN PASSWORD 'reader-password' IN ROLE pg_read_all_data;
CREATE ROLE keeper;
CREATE ROLE visitor;
GRANT USAGE ON FOREIGN DATA WRAPPER pgstream TO keeper;
GRANT CREATE ON SCHEMA public TO keeper, visitor;
SELECT format('postgresql://127.0.0.1:%s/%s', current_setting('port'), current_database()) AS uri \gset
CREATE TABLE one AS SELECT 1 AS id;
CREATE TABLE two AS SELECT 2 AS id;
CREATE TABLE three AS SELECT 3 AS id;

-- It runs as the owner, whose table the caller cannot read, and overrides the mapping and the table.
SET ROLE keeper;
CREATE TABLE settings AS SELECT :'uri' AS uri, NULL AS driver, 'reader' AS "user", 'reader-password' AS password;
CREATE SERVER kept FOREIGN DATA WRAPPER pgstream OPTIONS (options_query 'TABLE public.settings');
CREATE USER MAPPING FOR PUBLIC SERVER kept OPTIONS (password 'overridden');
CREATE FOREIGN TABLE t (id int) SERVER kept OPTIONS (table_name 'one', options_query
    $$SELECT CASE current_user WHEN 'keeper' THEN 'two' END AS table_name, NULL AS schema_name$$);
GRANT SELECT ON t TO visitor;
SET ROLE visitor;
TABLE t;
TABLE settings;

-- A prepared statement asks again each time.
SET ROLE keeper;
ALTER FOREIGN TABLE t OPTIONS (SET options_query $$SELECT current_setting('my.choice') AS table_name$$);
PREPARE chosen AS SELECT id FROM t WHERE id > 0;
BEGIN;
SET LOCAL my.choice = 'one' \; EXECUTE chosen \; SET LOCAL my.choice = 'three' \; EXECUTE chosen;
COMMIT;

-- The caller's search_path and temporary tables do not change what it means.
SET ROLE keeper;
ALTER FOREIGN TABLE t OPTIONS (SET options_query $$SELECT lower('TWO') AS table_name$$);
SET ROLE visitor;
CREATE FUNCTION lower(text) RETURNS text LANGUAGE sql RETURN 'three';
SET search_path = public, pg_catalog;
TABLE t;
RESET search_path;
CREATE TEMP TABLE choice AS SELECT 'three' AS table_name;
SET ROLE keeper;
ALTER FOREIGN TABLE t OPTIONS (SET options_query 'TABLE choice');
SET ROLE visitor;
TABLE t;

-- What it may be, and what it may set.
SET ROLE keeper;
CREATE FUNCTION try(sql text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER FOREIGN TABLE t OPTIONS (SET options_query %L)', sql);
    RETURN (SELECT id FROM t);
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ': ' || SQLERRM;
END$$;
\pset format unaligned
SELECT try(sql) FROM (VALUES
    ('SELECT 1 AS fetch_size WHERE false'), ('SELECT generate_series(1, 2) AS fetch_size'),
    ('DELETE FROM public.settings'), ('DELETE FROM public.settings RETURNING password'), (' '),
    ('SELECT id AS fetch_size FROM public.t'), ('SELECT uri FROM public.settings'),
    ($$SELECT 'SELECT 1' AS init_sql$$), ($$SELECT 'SELECT 1' AS options_query$$), ('SELECT 0 AS fetch_size'),
    ('SELECT 1 AS fetch_sise'), ('SELECT true AS ordered, true AS monotonic_id')) v (sql);
\pset format aligned
ALTER FOREIGN TABLE t OPTIONS (DROP options_query);
CREATE TABLE copy (id int);
SELECT pgstream.create_pump('p', 't', 'copy', options => '{"options_query": "SELECT 1"}');
SELECT pgstream.create_pump('p', 't', 'copy', options => '{"query": "SELECT 1"}');
ALTER SERVER kept OPTIONS (jndi_writeback 'true');
ALTER FOREIGN TABLE t OPTIONS ("DESCRIPTION" 'Orders');

-- Its answer is trusted as far as its owner is, even when a superuser reads.
RESET ROLE;
BEGIN;
UPDATE settings SET uri = uri || '?sslkey=key.pem';
TABLE t;
ROLLBACK;
BEGIN;
UPDATE settings SET uri = 'mysql://127.0.0.1:1/db', driver = 'libmaodbc.so';
TABLE t;
ROLLBACK;
BEGIN;
UPDATE settings SET password = '';
TABLE t;
ROLLBACK;
BEGIN;
UPDATE settings SET uri = uri || '?sslmode=disable&sslkey=key.pem';
ALTER SERVER kept OWNER TO CURRENT_USER;
SET ROLE visitor;
TABLE t;
ROLLBACK;

-- Naming a server takes USAGE on it, and changing a table takes its owner.
CREATE SCHEMA imported AUTHORIZATION visitor;
SET ROLE visitor;
SELECT * FROM pgstream.query('kept', 'SELECT 1') AS t (a int);
SELECT pgstream.execute('kept', 'SELECT 1');
SELECT pgstream.disconnect('kept');
IMPORT FOREIGN SCHEMA public FROM SERVER kept INTO imported;
SELECT pgstream.refresh_columns('t');
SELECT pgstream.refresh_columns('one');
SELECT pgstream.execute('absent', 'SELECT 1');
SELECT pgstream.execute('kept', NULL);
SELECT pgstream.query('kept', 'SELECT 1');
SET ROLE keeper;
GRANT USAGE ON FOREIGN SERVER kept TO visitor;
SET ROLE visitor;
SELECT * FROM pgstream.query('kept', 'SELECT current_user, $1::text', ARRAY[$$'; --$$]) AS t (who text, value text);
IMPORT FOREIGN SCHEMA public LIMIT TO (three) FROM SERVER kept INTO imported;
TABLE imported.three;

-- A raw ODBC string takes a superuser, and a file takes the roles for files.
SET ROLE keeper;
CREATE SERVER raw FOREIGN DATA WRAPPER pgstream OPTIONS (uri 'odbc:DSN=absent');
RESET ROLE;
CREATE SERVER file FOREIGN DATA WRAPPER pgstream OPTIONS (uri 'sqlite:///absent/file.db');
CREATE USER MAPPING FOR PUBLIC SERVER file;
GRANT USAGE ON FOREIGN SERVER file TO visitor;
SET ROLE visitor;
IMPORT FOREIGN SCHEMA main FROM SERVER file INTO imported;
RESET ROLE;
GRANT pg_read_server_files TO visitor;
SET ROLE visitor;
SELECT * FROM pgstream.query('file', 'SELECT 1') AS t (a int);

-- Connections are listed and closed.  One that holds a transaction lasts until that ends.
SET ROLE keeper;
CREATE VIEW open AS SELECT server, in_transaction, closing FROM pgstream.connections();
TABLE open;
SELECT pgstream.disconnect();
TABLE open;
BEGIN;
TABLE t;
SELECT pgstream.disconnect('kept');
TABLE t;
TABLE open;
COMMIT;
TABLE open;

-- So are those of a server or mapping that is changed or dropped, and no others.
TABLE t;
CREATE SERVER other FOREIGN DATA WRAPPER pgstream;
CREATE USER MAPPING FOR PUBLIC SERVER other;
SELECT count(*) FROM open;
ALTER SERVER kept OPTIONS (connect_timeout '9s');
SELECT count(*) FROM open;
TABLE t;
ALTER USER MAPPING FOR PUBLIC SERVER kept OPTIONS (DROP password);
SELECT count(*) FROM open;
BEGIN;
TABLE t;
DROP SERVER kept CASCADE;
TABLE open;
COMMIT;
TABLE open;
