/** Races shardfit against its peers and prints Markdown tables. docs/performance.md describes the method. */
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { contenders } from './harness/contenders.ts';
import { flopOfStep } from './harness/flop.ts';
import { measurePeak } from './harness/peak.ts';
import { type Result, race } from './harness/race.ts';
import { printResults, printShareOfPeak } from './harness/tables.ts';
import { floors } from './harness/targets.ts';
import { printVerdicts } from './harness/verdicts.ts';
import { everyWorkload } from './unlike-workloads.ts';
import { workloads } from './workloads.ts';

function chosen(option: string, list: string | undefined, known: readonly string[], usual = known): readonly string[] {
  const names = list === 'all' ? known : (list?.split(',') ?? usual);
  const unknown = names.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`There is no ${option} "${unknown}". Choose from ${known.join(', ')}.`);
  return names;
}

function positive(option: string, text: string): number {
  if (!(Number(text) > 0)) throw new Error(`--${option} must be a positive number, not "${text}".`);
  return Number(text);
}

const { values } = parseArgs({
  options: {
    workload: { type: 'string' },
    contender: { type: 'string' },
    rounds: { type: 'string', default: '7' },
    seconds: { type: 'string', default: '0.4' },
  },
});
const pace = { rounds: positive('rounds', values.rounds), seconds: positive('seconds', values.seconds) };
const workloadNames = chosen('workload', values.workload, Object.keys(everyWorkload), Object.keys(workloads));
const usualContenders = Object.keys(contenders).filter((name) => !contenders[name].isOptional);
const commands = chosen('contender', values.contender, Object.keys(contenders), usualContenders).map(
  (name) => [name, contenders[name].prepare()] as const,
);

const results = new Map<string, Map<string, Result>>();
const flops = new Map<string, number>();
let peak = 0;
for (const workload of workloadNames) {
  console.error(`Measuring ${workload}`);
  const able = commands.filter(([name]) => contenders[name].workloads?.includes(workload) ?? true);
  results.set(workload, await race(workload, new Map(able), pace));
  flops.set(workload, await flopOfStep(everyWorkload[workload]));
  // A shared machine's speed drifts, and the peak is the best that it ever does.
  peak = Math.max(peak, measurePeak());
}
console.log(`${cpus()[0].model}, ${availableParallelism()} cores, Node ${process.version}\n`);
printResults(results);
printShareOfPeak(results, flops, peak);
printVerdicts('Targets on two cores', floors(results));
