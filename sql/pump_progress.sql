-- Positions, commit limits, faults, and what the views show of them.
CREATE EXTENSION pgstream;
\set SHOW_CONTEXT never
SELECT attrelid::regclass AS view, attname, atttypid::regtype FROM pg_attribute
WHERE attrelid IN ('pgstream.pumps'::regclass, 'pgstream.progress'::regclass) ORDER BY attrelid, attnum;

CREATE TABLE src (id serial PRIMARY KEY, n int);
INSERT INTO src (n) SELECT generate_series(1, 250);
CREATE TABLE dst (LIKE src);
CREATE VIEW batches AS
SELECT pump, array_agg(rows_read ORDER BY ended_at) AS sizes, sum(rows_written) AS written,
       bool_and(bytes > 0 AND started_at <= ended_at AND read_ms >= 0 AND write_ms >= 0) AS measured
FROM pgstream.progress GROUP BY pump;

-- Commit limits.
SELECT count(pgstream.create_pump(name, 'src', 'dst', options => options::jsonb)) FROM (VALUES
    ('default', '{}'),
    ('100 rows', '{"transaction_row_limit": 100}'),
    ('small pages', '{"transaction_row_limit": 100, "fetch_size": 7, "transaction_rowtime_limit": 0}'),
    ('no limit', '{"transaction_row_limit": 0, "transaction_rowtime_limit": 0}'),
    ('an hour', '{"transaction_rowtime_limit": "1h"}')) v (name, options);
CALL pgstream.run_pump('default');
CALL pgstream.run_pump('100 rows');
CALL pgstream.run_pump('small pages');
CALL pgstream.run_pump('no limit');
CALL pgstream.run_pump('an hour');
TABLE batches ORDER BY pump;
SELECT count(DISTINCT xmin::text) AS transactions, count(*) FROM dst;

-- Each batch starts where the one before ended.
SELECT start_position IS NOT DISTINCT FROM lag(end_position) OVER (ORDER BY ended_at) AS follows
FROM pgstream.progress WHERE pump = '100 rows';

-- Only the latest batches are kept.
SELECT pgstream.create_pump('pairs', 'src', 'dst', options => '{"transaction_row_limit": 2}');
CALL pgstream.run_pump('pairs');
SELECT count(*) FROM pgstream.progress WHERE pump = 'pairs';
SELECT state, rows_read, rows_written, rows_rejected, last_batch_at <= now() AS timed, last_error, pid
FROM pgstream.pumps WHERE name = 'pairs';

-- "start" names the key to start after, and wins over position_key.
TRUNCATE dst;
SELECT pgstream.create_pump('after', 'src', 'dst', options => '{"start": 248, "position_key": 100}');
SELECT pgstream.create_pump('key', 'src', 'dst', options => '{"position_key": 249}');
SELECT position FROM pgstream.pumps WHERE name = 'after';
CALL pgstream.run_pump('after');
CALL pgstream.run_pump('key');
SELECT id FROM dst ORDER BY id;
SELECT pgstream.create_pump('bad', 'src', 'dst', options => '{"start": "soon"}');
SELECT pgstream.start_pump('after', start => 'soon');

-- A position from the view is accepted as "start".
TRUNCATE dst;
INSERT INTO src (n) VALUES (251);
SELECT pgstream.create_pump('clone', 'src', 'dst', options => jsonb_build_object('start', position))
FROM pgstream.pumps WHERE name = 'default';
CALL pgstream.run_pump('clone');
TABLE dst;

-- Replacing a pump does not undo a move, unless it gives a new "start".
BEGIN;
SELECT pgstream.start_pump('after', start => '250'), pgstream.stop_pump('after');
COMMIT;
SELECT pgstream.create_pump('after', 'src', 'dst', options => '{"start": 248}', replace => true);
SELECT position FROM pgstream.pumps WHERE name = 'after';
SELECT pgstream.create_pump('after', 'src', 'dst', options => '{"start": 240}', replace => true);
SELECT position FROM pgstream.pumps WHERE name = 'after';

-- A bad row stops the pump after the last whole batch, and it goes on from there once mended.
CREATE TABLE picky (id int, n int CONSTRAINT not_150 CHECK (n <> 150));
SELECT pgstream.create_pump('picky', 'src', 'picky', options => '{"transaction_row_limit": 100}');
CALL pgstream.run_pump('picky');
CALL pgstream.run_pump('picky');
SELECT state, rows_read, last_error, last_error_at <= now() AS timed,
       position = (SELECT end_position FROM pgstream.progress WHERE pump = name) AS intact
FROM pgstream.pumps WHERE name = 'picky' \gx
SELECT count(*) FROM picky;
UPDATE src SET n = 0 WHERE id = 150;
CALL pgstream.run_pump('picky');
SELECT state, rows_read FROM pgstream.pumps WHERE name = 'picky';
SELECT count(*), count(DISTINCT id) FROM picky;

-- A transient fault is tried again, up to retry_count times.
CREATE SEQUENCE attempts;
CREATE FUNCTION fail_until(attempt int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF nextval('attempts') < attempt THEN
        RAISE serialization_failure USING MESSAGE = 'not yet';
    END IF;
END
$$;
TRUNCATE dst;
SELECT pgstream.create_pump('flaky', 'src', sql => 'INSERT INTO dst TABLE batch; SELECT fail_until(5)',
                            options => '{"retry_count": 2, "retry_pause_min": 1}');
CALL pgstream.run_pump('flaky');
SELECT last_value AS attempts, (SELECT count(*) FROM dst) FROM attempts;
CALL pgstream.run_pump('flaky');
SELECT last_value AS attempts, (SELECT count(*) FROM dst) FROM attempts;
