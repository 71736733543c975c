package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

func number(variable string) int64 {
	return must(strconv.ParseInt(os.Getenv(variable), 10, 64))
}

// visits is pgx through a restart. harness/restart/applications.py has the protocol.
func visits() {
	config := must(pgxpool.ParseConfig(""))
	if number("LIFETIME") > 0 {
		config.MaxConnLifetime = time.Duration(number("LIFETIME")) * time.Second
	}
	pool := must(pgxpool.NewWithConfig(ctx, config))
	visit := func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "INSERT INTO visit VALUES ($1)", os.Getenv("NAME"))
		return err
	}
	var committed atomic.Int64
	var over atomic.Bool
	var threads sync.WaitGroup
	for range number("THREADS") {
		threads.Go(func() {
			for ; !over.Load(); time.Sleep(10 * time.Millisecond) {
				if time.Now().Unix()%10 < number("REST") {
					continue
				}
				if err := pgx.BeginFunc(ctx, pool, visit); err != nil {
					fmt.Printf("%q\n", err)
				} else {
					committed.Add(1)
				}
			}
		})
	}
	must(io.ReadAll(os.Stdin))
	over.Store(true)
	threads.Wait()
	fmt.Println(committed.Load())
}
