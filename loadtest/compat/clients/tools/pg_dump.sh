set -eu -o pipefail
psql -Xq -v ON_ERROR_STOP=1 -f "$(dirname "$0")/shop.sql"
# The key of \restrict is random.
pg_dump | grep -v '^\\\(un\)\?restrict '
# The workers of a parallel dump import their leader's snapshot.
pg_dump --format=directory --jobs=2 --file=dump
pg_restore --file=- dump | grep -v '^\\\(un\)\?restrict '
# pg_dump empties its search_path, which must not reach the next client.
psql -Xc 'SELECT count(*) FROM item'
