CREATE TABLE orders AS SELECT generate_series(1, 1000) AS amount;
-- A worker process then answers, through /dev/shm.
SET force_parallel_mode = on;
SELECT sum(amount) FROM orders;
