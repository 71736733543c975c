import pg from "pg";
import { collect, main } from "./modes.mjs";

const pool = new pg.Pool();

async function check() {
  const db = await pool.connect();
  await db.query("CREATE TABLE note (id serial, body jsonb); SET TIME ZONE 'Asia/Tokyo'");
  const text = "INSERT INTO note (body) VALUES ($1) RETURNING *, to_timestamp(0)::text";
  for (let n = 0; n < 20; n++) {
    console.log((await db.query({ name: "add", text, values: [{ n }] })).rows);
  }
  await db.query("BEGIN");
  await db.query("DELETE FROM note");
  await db.query("SELECT 1 / $1", [0]).catch((error) => console.log(error.code));
  console.log((await db.query("COMMIT")).command);
  console.log((await pool.query("SELECT count(*) FROM note")).rows);

  const lock = "SELECT pg_try_advisory_lock(7) AS got";
  console.log((await db.query(lock)).rows, (await pool.query(lock)).rows);
  console.log((await db.query("SELECT pg_advisory_unlock(7)")).rows);

  const [take, payloads] = collect(20);
  db.on("notification", (notice) => take(notice.payload));
  await db.query("LISTEN news");
  for (let n = 0; n < 20; n++) await pool.query("SELECT pg_notify('news', $1)", [n]);
  console.log(await payloads);
  db.release();
}

const price = "SELECT price FROM item WHERE id = $1";
await main(check, async (id) => (await pool.query(price, [id])).rows[0].price);
await pool.end();
