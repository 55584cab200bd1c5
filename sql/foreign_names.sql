-- Finding remote tables and columns by name, and discovering columns.
CREATE EXTENSION pgstream;
CREATE ROLE reader LOGIN PASSWORD 'reader-password' IN ROLE pg_read_all_data;
SELECT format('postgresql://127.0.0.1:%s/%s', current_setting('port'), current_database()) AS uri \gset
CREATE SERVER loop FOREIGN DATA WRAPPER pgstream OPTIONS (uri :'uri', schema_name 'far');
CREATE USER MAPPING FOR CURRENT_USER SERVER loop OPTIONS (user_name 'reader', password 'reader-password');
CREATE SCHEMA far;
CREATE VIEW columns AS
SELECT attrelid::regclass::text AS rel, attname, format_type(atttypid, atttypmod) AS type, attnotnull
FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped ORDER BY attnum;

-- A domain is discovered as its base type, and the source's other own types as text.
CREATE TYPE far.mood AS ENUM ('sad', 'glad');
CREATE DOMAIN far.price AS numeric(8,2);
CREATE TABLE far.item (id bigint PRIMARY KEY, gone int, name varchar(20) NOT NULL, price far.price, mood far.mood,
                       moods far.mood[], sizes int[], at timestamptz(3), kind regclass);
ALTER TABLE far.item DROP gone;
CREATE FOREIGN TABLE item () SERVER loop;
SELECT * FROM columns WHERE rel = 'item';
CREATE FOREIGN TABLE IF NOT EXISTS item () SERVER loop;
CREATE FOREIGN TABLE absent () SERVER loop;
SELECT to_regclass('absent');

-- Names stay names.
CREATE SCHEMA "it's ""far""; --";
CREATE TABLE "it's ""far""; --"."t\'); DROP TABLE far.item; --" ("select" int, "a""b" int, "c'\d" int, "%s $1 ?" int, "field 1" int);
INSERT INTO "it's ""far""; --"."t\'); DROP TABLE far.item; --" VALUES (1, 2, 3, 4, 5);
CREATE FOREIGN TABLE "odd""one" () SERVER loop
    OPTIONS (schema_name 'it''s "far"; --', table_name 't\''); DROP TABLE far.item; --');
SELECT * FROM "odd""one";
CREATE FOREIGN TABLE expression (id bigint OPTIONS (column_name 'id + 1')) SERVER loop OPTIONS (table_name 'item');
SELECT * FROM expression;
SELECT count(*) FROM far.item;

-- A name in another case matches when it is the only such.
CREATE TABLE far."Mixed" ("COL_A" int, "Twin" int, "TWIN" int);
INSERT INTO far."Mixed" VALUES (1, 2, 3);
CREATE FOREIGN TABLE mixed (col_a int, "Twin" int, "TWIN" int, twin int, again text OPTIONS (column_name 'Col_A'))
    SERVER loop OPTIONS (schema_name 'FAR');
SELECT col_a, "Twin", "TWIN", again FROM mixed;
SELECT twin FROM mixed;
CREATE TABLE far."MIXED" AS SELECT 9 AS col_a;
SELECT col_a FROM mixed;
ALTER FOREIGN TABLE mixed OPTIONS (SET schema_name 'far', ADD table_name 'MIXED');
SELECT col_a FROM mixed;
