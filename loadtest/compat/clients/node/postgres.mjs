import { text } from "node:stream/consumers";
import postgres from "postgres";
import { collect, main } from "./modes.mjs";

const sql = postgres();

async function check() {
  await sql`CREATE TABLE note (id int PRIMARY KEY, tags text[])`;
  // More queries than connections, so they are pipelined.
  const ids = Array.from({ length: 200 }, (_, n) => n + 1);
  await Promise.all(ids.map((id) => sql`INSERT INTO note VALUES (${id}, ${["a", `${id}`]})`));
  const rows = await Promise.all(ids.map((id) => sql`SELECT * FROM note WHERE id = ${id}`));
  console.log(JSON.stringify(rows));
  await sql.begin(async (tx) => {
    await tx`DELETE FROM note WHERE id > 5`;
    await tx
      .savepoint((inner) => inner`INSERT INTO note VALUES (1)`)
      .catch((error) => console.log(error.code));
  });
  for await (const batch of sql`SELECT id FROM note ORDER BY id`.cursor(2)) {
    console.log(JSON.stringify(batch));
  }
  console.log(await text(await sql`COPY (TABLE note ORDER BY id) TO STDOUT`.readable()));

  const [take, payloads] = collect(10);
  await sql.listen("news", take);
  for (let n = 0; n < 10; n++) await sql.notify("news", `${n}`);
  console.log(await payloads);
}

await main(check, async (id) => (await sql`SELECT price FROM item WHERE id = ${id}`)[0].price);
await sql.end();
