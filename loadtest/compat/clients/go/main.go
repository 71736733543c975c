package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

var ctx = context.Background()

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func column[T any](rows pgx.Rows, err error) []T {
	return must(pgx.CollectRows(must(rows, err), pgx.RowTo[T]))
}

func check(pool *pgxpool.Pool) {
	db := must(pgx.Connect(ctx, ""))
	defer db.Close(ctx)
	must(db.Exec(ctx, "CREATE TABLE note (id int PRIMARY KEY, body text)"))
	rows := pgx.CopyFromSlice(1000, func(n int) ([]any, error) { return []any{n, fmt.Sprint("note ", n)}, nil })
	fmt.Println(must(db.CopyFrom(ctx, pgx.Identifier{"note"}, []string{"id", "body"}, rows)))
	for id := range 20 {
		fmt.Println(column[string](db.Query(ctx, "SELECT body FROM note WHERE id = $1", id)))
	}

	// A batch is one transaction, so its last insert undoes the others.
	var batch pgx.Batch
	for _, id := range []int{1000, 1001, 0} {
		batch.Queue("INSERT INTO note VALUES ($1)", id)
	}
	var failure *pgconn.PgError
	if errors.As(db.SendBatch(ctx, &batch).Close(), &failure) {
		fmt.Println(failure.Code)
	}
	tx := must(pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.Serializable}))
	fmt.Println(must(tx.Exec(ctx, "DELETE FROM note WHERE id < $1", 10)), tx.Commit(ctx))
	fmt.Println(column[int](db.Query(ctx, "SELECT count(*) FROM note")))

	must(db.Exec(ctx, "LISTEN news"))
	must(pool.Exec(ctx, "SELECT pg_notify('news', $1)", "hello"))
	fmt.Println(must(db.WaitForNotification(ctx)).Payload)
}

func reads(pool *pgxpool.Pool) {
	var sum atomic.Int64
	var readers sync.WaitGroup
	for range must(strconv.Atoi(os.Getenv("READERS"))) {
		readers.Go(func() {
			for n := range must(strconv.Atoi(os.Getenv("READS"))) {
				sum.Add(column[int64](pool.Query(ctx, "SELECT price FROM item WHERE id = $1", n+1))[0])
			}
		})
	}
	readers.Wait()
	fmt.Println(sum.Load())
}

func main() {
	if os.Args[1] == "visits" {
		visits()
		return
	}
	pool := must(pgxpool.New(ctx, ""))
	defer pool.Close()
	if os.Args[1] == "check" {
		check(pool)
	} else {
		reads(pool)
	}
}
