// One timed read in a fresh driver, with default Node flags.
import { Cluster, readCsv } from 'shardfit';

const cluster = await Cluster.local({ executors: 2 });
const started = performance.now();
const shards = await readCsv(process.argv[2], { cluster, verbose: false });
const seconds = (performance.now() - started) / 1000;
const driverBytes = process.resourceUsage().maxRSS * 1024;

const reports = await shards.transformShard(() => [{ pid: process.pid, peak: process.resourceUsage().maxRSS * 1024 }]);
const peaks = new Map((await reports.collect()).toArray().map(({ pid, peak }) => [pid, peak]));
const executorBytes = [...peaks.values()].reduce((sum, peak) => sum + peak);
console.log(
  JSON.stringify({ seconds, rows: await shards.count(), driverBytes, executorBytes, arrowBytes: shards.lineage.bytes }),
);
await cluster.stop();
