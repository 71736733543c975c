/** Runs one mode of a client script. `price` reads one item's price. */
export async function main(check, price) {
  if (process.argv[2] === "check") return check();
  const read = async () => {
    let sum = 0;
    for (let id = 1; id <= Number(process.env.READS); id++) sum += await price(id);
    return sum;
  };
  const sums = await Promise.all(Array.from({ length: Number(process.env.READERS) }, read));
  console.log(sums.reduce((a, b) => a + b));
}

/** Returns a function that takes values, and a promise of the first `count` of them. */
export function collect(count) {
  const values = [];
  let finish;
  const all = new Promise((resolve) => (finish = resolve));
  return [(value) => values.push(value) === count && finish(values), all];
}
