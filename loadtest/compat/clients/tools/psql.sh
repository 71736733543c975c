set -eu -o pipefail
if [ "$1" = reads ]; then
  seq "$READS" | sed 's/.*/SELECT price FROM item WHERE id = &;/' >reads.sql
  for _ in $(seq "$READERS"); do psql -XAtf reads.sql & done | awk '{ sum += $1 } END { print sum }'
  exit
fi
psql -X 2>&1 <<'SQL'
CREATE TABLE note (id serial PRIMARY KEY, body text);
\d note
COPY note (body) FROM STDIN;
first
zweite Größe
\.
\copy note TO STDOUT CSV
SET DateStyle = German;
SELECT date '2024-02-29';
RESET DateStyle;
SELECT date '2024-02-29';
PREPARE named (int) AS SELECT name FROM item WHERE id = $1;
EXECUTE named(3);
DEALLOCATE named;
EXECUTE named(3);
SELECT 1 \; SELECT 1 / 0 \; SELECT 3;
DO $$ BEGIN RAISE NOTICE 'from a block'; END $$;
\set FETCH_COUNT 2
SELECT id FROM item WHERE id < 6 ORDER BY id;
\encoding LATIN1
SHOW client_encoding;
SQL
