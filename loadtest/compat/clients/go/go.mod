module compat

go 1.25.0

require github.com/jackc/pgx/v5 v5.14.1
