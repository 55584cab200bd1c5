-- Options: their names, places and values, and who may set them.
CREATE EXTENSION pgstream;
CREATE SERVER s FOREIGN DATA WRAPPER pgstream OPTIONS (url 'jdbc:postgresql://127.0.0.1:1/db');

-- Names match regardless of case and underscores, and some have aliases.
CREATE USER MAPPING FOR CURRENT_USER SERVER s OPTIONS ("USER" 'app', "PassWord" 'secret');
CREATE FOREIGN TABLE t (id int OPTIONS ("columnName" 'ID')) SERVER s
    OPTIONS ("queryCol" 'id', "TABLE_NAME" 'x', sqlstream_position_key '5', querytsort '10', zero_dates 'ERROR',
             polling_interval '250', settle_time '1min', retry_count '-1', key_columns '["a", "b"]');
CREATE FOREIGN TABLE m (a int, b int) SERVER s OPTIONS (monotonic_a 'true', monotonic_b 'true');

-- Unknown, repeated and misplaced names.
ALTER FOREIGN TABLE t OPTIONS (ADD fetch_sise '1');
ALTER FOREIGN TABLE t OPTIONS (ADD pasword 'x');
ALTER FOREIGN TABLE t ALTER id OPTIONS (ADD colour 'x');
ALTER FOREIGN TABLE t OPTIONS (ADD query_col 'id');
ALTER FOREIGN TABLE m OPTIONS (ADD query_col 'a');
ALTER SERVER s OPTIONS (ADD uri 'postgresql://127.0.0.1:1/db');
ALTER SERVER s OPTIONS (ADD password 'secret');
ALTER FOREIGN TABLE t OPTIONS (ADD uri 'postgresql://127.0.0.1:1/db');
CREATE TABLE copy (id int);
SELECT pgstream.create_pump('p', 'm', 'copy', options => '{"table_name": "other"}');
SELECT pgstream.create_pump('p', 'm', 'copy', options => '{"init_sql": "SELECT 1"}');
SELECT pgstream.create_pump('p', 'm', 'copy', options => '[]');

-- Bad values.
ALTER FOREIGN TABLE m OPTIONS (ADD fetch_size '0');
ALTER FOREIGN TABLE m OPTIONS (ADD fetch_size 'many');
ALTER FOREIGN TABLE m OPTIONS (ADD settle_time '5');
ALTER FOREIGN TABLE m OPTIONS (ADD ordered 'perhaps');
ALTER FOREIGN TABLE m OPTIONS (ADD nul_bytes 'keep');
ALTER FOREIGN TABLE m OPTIONS (ADD key_columns 'a,,b');
ALTER FOREIGN TABLE m OPTIONS (ADD table_name '');
ALTER FOREIGN TABLE m OPTIONS (ADD time_zone 'UTC+2');
ALTER SERVER s OPTIONS (SET url 'postgresql://app:secret@127.0.0.1:1/db');
ALTER SERVER s OPTIONS (SET url 'postgresql://127.0.0.1:1/db?password=secret');
ALTER SERVER s OPTIONS (SET url 'mysql://127.0.0.1:1/db?plugin_dir=x');
ALTER SERVER s OPTIONS (SET url 'postgresql://127.0.0.1:99999/db');
ALTER SERVER s OPTIONS (SET url 'gopher://127.0.0.1');
ALTER SERVER s OPTIONS (ADD dialect 'mysql');
ALTER SERVER s OPTIONS (ADD driver 'MariaDB Unicode');

-- What is missing shows at first use.
CREATE SERVER bare FOREIGN DATA WRAPPER pgstream;
CREATE FOREIGN TABLE b (id int) SERVER bare;
SELECT * FROM b;
CREATE USER MAPPING FOR PUBLIC SERVER bare;
SELECT * FROM b;

-- Later wins: wrapper, server, user mapping, foreign table, pump.
CREATE ROLE reader LOGIN PASSWORD 'reader-password' IN ROLE pg_read_all_data;
CREATE TABLE noon (id serial PRIMARY KEY, at timestamp);
INSERT INTO noon (at) VALUES ('2020-01-01 12:00');
SELECT format('postgresql://127.0.0.1:%s/%s', current_setting('port'), current_database()) AS uri \gset
ALTER FOREIGN DATA WRAPPER pgstream OPTIONS (uri :'uri', time_zone '+01:00');
ALTER USER MAPPING FOR PUBLIC SERVER bare OPTIONS (user_name 'reader', password 'reader-password');
CREATE FOREIGN TABLE zoned (id int, at timestamptz) SERVER bare OPTIONS (table_name 'noon');
SET TimeZone = 'UTC';
SET DateStyle = ISO;
SELECT at FROM zoned;
ALTER SERVER bare OPTIONS ("timeZone" '+02:00');
SELECT at FROM zoned;
ALTER USER MAPPING FOR PUBLIC SERVER bare OPTIONS (time_zone '+03:00');
SELECT at FROM zoned;
ALTER FOREIGN TABLE zoned OPTIONS (time_zone '+04:00');
SELECT at FROM zoned;
CREATE TABLE zoned_copy (LIKE zoned);
SELECT pgstream.create_pump('p', 'zoned', 'zoned_copy', options => '{"TimeZone": "+05:00", "settle_time": "0s"}');
CALL pgstream.run_pump('p');
SELECT at FROM zoned_copy;

-- What reaches this server's files takes a superuser.
CREATE ROLE ordinary;
GRANT USAGE ON FOREIGN DATA WRAPPER pgstream TO ordinary;
SET ROLE ordinary;
CREATE SERVER own FOREIGN DATA WRAPPER pgstream OPTIONS (uri 'mysql://127.0.0.1:1/db', driver 'MariaDB Unicode');
ALTER SERVER own OPTIONS (SET driver 'libmaodbc.so');
ALTER SERVER own OPTIONS (SET driver 'SQLite3');
ALTER SERVER own OPTIONS (SET uri 'mysql://127.0.0.1:1/db?sslkey=key.pem');
ALTER SERVER own OPTIONS (DROP driver, SET uri 'postgresql:///db');
