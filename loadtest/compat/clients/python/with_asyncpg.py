import asyncio
import sys

import asyncpg
import modes


async def check() -> None:
    db = await asyncpg.connect()
    await db.execute("""CREATE TYPE mood AS ENUM ('low', 'high');
        CREATE TABLE note (id serial, moods mood[])""")
    await db.executemany("INSERT INTO note (moods) VALUES ($1)", [[["low", "high"]]] * 3)
    await db.copy_records_to_table("note", records=[(n, None) for n in range(10, 2000)])
    statement = await db.prepare("SELECT name FROM item WHERE id = $1")
    print([await statement.fetchval(n) for n in range(1, 30)])
    select = "SELECT * FROM note WHERE id = $1"
    print(await db.fetchrow(select, 1))
    await db.execute("ALTER TABLE note ADD COLUMN size int DEFAULT 7")
    print(await db.fetchrow(select, 1))
    async with db.transaction(isolation="repeatable_read"):
        print(sum([row["id"] async for row in db.cursor("SELECT id FROM note")]))
    try:
        await db.fetch("SELECT pg_sleep(60)", timeout=0.5)
    except TimeoutError:
        print("cancelled, then", await db.fetchval("SELECT 1"))
    await db.close()
    # The pool resets each connection when it takes it back.
    async with asyncpg.create_pool() as pool:
        print(await asyncio.gather(*(pool.fetchrow(select, n) for n in range(10, 40))))


async def reads() -> None:
    async def read() -> int:
        sql = "SELECT price FROM item WHERE id = $1"
        return sum([await pool.fetchval(sql, n) for n in modes.IDS])

    async with asyncpg.create_pool() as pool:
        print(sum(await asyncio.gather(*(read() for _ in range(modes.READERS)))))


asyncio.run(check() if sys.argv[1] == "check" else reads())
