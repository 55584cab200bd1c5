-- Plain scans of a foreign table.
CREATE EXTENSION pgstream;
CREATE ROLE reader LOGIN PASSWORD 'reader-password' IN ROLE pg_read_all_data;
SELECT format('postgresql://127.0.0.1:%s/%s', current_setting('port'), current_database()) AS uri \gset
CREATE SERVER loop FOREIGN DATA WRAPPER pgstream OPTIONS (uri :'uri', schema_name 'far');
CREATE USER MAPPING FOR CURRENT_USER SERVER loop OPTIONS (user_name 'reader', password 'reader-password');
CREATE SCHEMA far;
CREATE TABLE far.small AS SELECT id, nullif(chr(96 + id), 'c') AS name FROM generate_series(1, 3) id;
CREATE TABLE far.big AS SELECT id, md5(id::text) AS name FROM generate_series(1, 30000) id;
CREATE FOREIGN TABLE small () SERVER loop;
CREATE FOREIGN TABLE big () SERVER loop;

EXPLAIN (VERBOSE, COSTS OFF) SELECT name FROM small WHERE id > 1;
SELECT name FROM small WHERE id > 1 ORDER BY 1;
SELECT count(*) FROM big;
SELECT s, tableoid::regclass FROM small s ORDER BY id;
SELECT count(*) FROM big a JOIN big b USING (id, name);

-- Rescans, also from the middle of a result.
SELECT n, (SELECT count(*) FROM small WHERE id <= n), (SELECT name FROM big WHERE id = n LIMIT 1)
FROM generate_series(1, 3) n;

-- Cursors read side by side, and outlast an error in another statement.
BEGIN;
DECLARE a CURSOR FOR SELECT id FROM big;
DECLARE b SCROLL CURSOR FOR SELECT id FROM big;
DECLARE held CURSOR WITH HOLD FOR SELECT id FROM small;
FETCH a;
MOVE 20000 b;
SAVEPOINT s;
SELECT count(1 / (id - 15000)) FROM big;
ROLLBACK TO s;
MOVE 29998 a;
FETCH ALL a;
FETCH BACKWARD b;
COMMIT;
FETCH ALL held;
CLOSE held;

-- Errors in mid-scan, from the source and from a value.
CREATE VIEW far.failing AS SELECT id, name, 1 / (id - 20000) AS ratio FROM far.big;
CREATE FOREIGN TABLE failing () SERVER loop;
SELECT count(name), count(ratio) FROM failing;
\echo :LAST_ERROR_SQLSTATE
CREATE DOMAIN low AS int CHECK (VALUE < 20000);
CREATE FOREIGN TABLE narrow (id low, name text) SERVER loop OPTIONS (table_name 'big');
SELECT count(id), count(name) FROM narrow;
SELECT count(name) FROM narrow;

-- Dropped columns, partitions and a source that changes under a prepared statement.
CREATE TABLE parent (name text, id int) PARTITION BY RANGE (id);
CREATE FOREIGN TABLE child (gone int, id int, name text) SERVER loop OPTIONS (table_name 'small');
ALTER FOREIGN TABLE child DROP gone;
ALTER TABLE parent ATTACH PARTITION child DEFAULT;
PREPARE whole AS SELECT p FROM parent p ORDER BY id;
EXECUTE whole;
ALTER TABLE far.small ALTER id TYPE bigint USING id * 10;
EXECUTE whole;
INSERT INTO small VALUES (4, 'd');

-- An ordinary role needs a grant, a mapping and a password; a view lends its owner's.
CREATE ROLE ordinary;
CREATE VIEW lent AS SELECT * FROM small;
GRANT SELECT ON lent TO ordinary;
SET ROLE ordinary;
SELECT count(*) FROM lent;
SELECT count(*) FROM small;
RESET ROLE;
GRANT SELECT ON small TO ordinary;
GRANT USAGE ON FOREIGN SERVER loop TO ordinary;
SET ROLE ordinary;
SELECT count(*) FROM small;
CREATE USER MAPPING FOR ordinary SERVER loop OPTIONS (user_name 'reader');
SELECT count(*) FROM small;
ALTER USER MAPPING FOR ordinary SERVER loop OPTIONS (password 'reader-password');
SELECT count(*) FROM small;
