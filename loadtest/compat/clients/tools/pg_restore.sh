set -eu -o pipefail
psql -Xq -v ON_ERROR_STOP=1 -f "$(dirname "$0")/shop.sql"
pg_dump --format=custom --file=dump
pg_restore --clean --exit-on-error --jobs=2 --dbname="$PGDATABASE" dump
# The key of \restrict is random.
pg_dump | grep -v '^\\\(un\)\?restrict '
