import { Logger, run } from "graphile-worker";
import { collect } from "./modes.mjs";

const JOBS = 40;
const [take, finished] = collect(JOBS);
const runner = await run({
  concurrency: 4,
  // Longer than the run may take, so only a notification can start a job.
  pollInterval: 3_600_000,
  logger: new Logger(() => (level, message) => level === "error" && console.log(message)),
  taskList: { count: ({ n }) => void take(n) },
});
for (let n = 0; n < JOBS; n++) await runner.addJob("count", { n });
console.log((await finished).sort((a, b) => a - b).join());
await runner.stop();
