-- Three ways to write a pump's rows.  The source is local, so this needs no other server and no preload.
CREATE EXTENSION IF NOT EXISTS pgstream;

CREATE TABLE payments (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer text NOT NULL,
    amount numeric(12,2) NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON payments (updated_at);

-- A copy that follows updates too.
CREATE TABLE payments_copy (LIKE payments, PRIMARY KEY (id));
SELECT pgstream.create_pump('copy', source => 'payments', target => 'payments_copy',
                            options => '{"query_col": "updated_at", "mode": "merge"}');

-- Some rows, reshaped on the way to a target.
CREATE TABLE large_payments (id bigint, cents bigint);
SELECT pgstream.create_pump('large', source => 'payments', target => 'large_payments',
                            sql => 'SELECT id, amount * 100 AS cents FROM batch WHERE amount >= 100');

-- A running total, which counts each payment exactly once.
CREATE TABLE totals (customer text PRIMARY KEY, total numeric NOT NULL);
SELECT pgstream.create_pump('totals', source => 'payments', sql => $$
    INSERT INTO totals SELECT customer, sum(amount) FROM batch GROUP BY customer
    ON CONFLICT (customer) DO UPDATE SET total = totals.total + excluded.total $$);

INSERT INTO payments (customer, amount) VALUES ('north', 40), ('south', 250);
CALL pgstream.run_pump('copy');
CALL pgstream.run_pump('totals');

INSERT INTO payments (customer, amount) VALUES ('north', 2.50);
UPDATE payments SET customer = 'east', updated_at = now() WHERE id = 2;
CALL pgstream.run_pump('copy');
CALL pgstream.run_pump('large');
CALL pgstream.run_pump('totals');

SELECT id, customer, amount FROM payments_copy ORDER BY id;
SELECT * FROM large_payments;
SELECT * FROM totals ORDER BY customer;
