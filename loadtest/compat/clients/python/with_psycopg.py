from collections.abc import Iterator

import modes
import psycopg


def check() -> None:
    with psycopg.connect() as db:
        db.execute("CREATE TABLE note (id serial PRIMARY KEY, body text UNIQUE)")
        db.execute("SET app.tenant = 'blue'")
        db.execute("CREATE TEMP TABLE basket AS SELECT id FROM item WHERE id < 4")
        db.commit()
        print(db.execute("SELECT sum(id) FROM basket").fetchone())
        db.execute("DROP TABLE basket")
        # From its sixth use a statement is prepared.
        for n in range(30):
            sql = "SELECT name, price, current_setting('app.tenant') FROM item WHERE id = %s"
            print(db.execute(sql, [n + 1]).fetchone())
            db.commit()
        db.cursor().executemany("INSERT INTO note (body) VALUES (%s)", [["a"], ["é'\\"]])
        with db.cursor().copy("COPY note (body) FROM STDIN") as copy:
            for n in range(5000):
                copy.write_row([f"row {n}"])
        db.commit()
        try:
            with db.pipeline():
                db.execute("INSERT INTO note (body) VALUES ('lost')")
                db.execute("INSERT INTO note (body) VALUES ('a')")
        except psycopg.Error as error:
            print(error.sqlstate)
            db.rollback()
        with db.cursor().copy("COPY note TO STDOUT") as copy:
            print(sum(len(block) for block in copy))
        db.execute("LISTEN news")
        db.commit()
        with psycopg.connect() as sender:
            sender.execute("SELECT pg_notify('news', n::text) FROM generate_series(1, 5) n")
        print([notice.payload for notice in db.notifies(timeout=20, stop_after=5)])


def read() -> Iterator[int]:
    with psycopg.connect() as db:
        for n in modes.IDS:
            yield db.execute("SELECT price FROM item WHERE id = %s", [n]).fetchone()[0]
            db.commit()


modes.main(check, read)
