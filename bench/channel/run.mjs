// Times a swap of vectors between two executors, beside bare TCP and the ws library: npm run bench:channel
import { BaseCluster, driverOf } from '#dist/src/cluster/base-cluster.js';

const CASES = [
  { bytes: 64, rounds: 3000 },
  { bytes: 90_000, rounds: 2000 },
  { bytes: 2_700_000, rounds: 30 },
];
const REPEATS = 5;

const started = performance.now();
const cluster = await BaseCluster.local({ executors: 2 });
console.log(`Two executors started in ${Math.round(performance.now() - started)} ms.`);
const tasks = (await driverOf(cluster)).tasks(new URL('tasks.mjs', import.meta.url).href);
const ids = cluster.executors.map(({ id }) => id);

const table = {};
for (const { bytes, rounds } of CASES) {
  const times = { channel: [], tcp: [], ws: [] };
  for (let repeat = 0; repeat < REPEATS; repeat++) {
    for (const way of Object.keys(times)) {
      const inputFor = (rank) => ({ name: `${way} ${bytes} ${repeat}`, peer: ids[1 - rank], bytes, rounds });
      times[way].push(Math.max(...(await tasks.callAll(ids, way, inputFor))));
    }
  }
  const median = (values) => Math.round(values.sort((a, b) => a - b)[REPEATS >> 1]);
  table[`${bytes} bytes`] = Object.fromEntries(Object.entries(times).map(([way, values]) => [way, median(values)]));
}
console.log(`Microseconds for each to send and receive, median of ${REPEATS} runs:`);
console.table(table);
await cluster.stop();
