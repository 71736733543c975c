// node-postgres through a restart. harness/restart/applications.py has the protocol.
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";

const { NAME, THREADS, LIFETIME, REST } = process.env;
const pool = new pg.Pool({ maxLifetimeSeconds: Number(LIFETIME) });
const report = (error) => console.log(JSON.stringify(error.message));
let committed = 0;
let over = false;

// An idle connection's error counts too: with no listener, it would end the application.
pool.on("error", report);
pool.on("connect", (db) => db.on("error", () => {}));

async function visit() {
  const db = await pool.connect();
  try {
    await db.query("BEGIN");
    await db.query("INSERT INTO visit VALUES ($1)", [NAME]);
    await db.query("COMMIT");
  } catch (error) {
    db.release(error);
    throw error;
  }
  committed++;
  db.release();
}

async function work() {
  for (; !over; await sleep(10)) {
    if ((Date.now() / 1000) % 10 >= Number(REST)) await visit().catch(report);
  }
}

process.stdin.on("end", () => (over = true)).resume();
await Promise.all(Array.from({ length: Number(THREADS) }, work));
await pool.end();
console.log(committed);
