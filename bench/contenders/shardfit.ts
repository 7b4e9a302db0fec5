/**
 * shardfit, in one call of `fit` that pauses between rounds. The last arguments are `Cluster.local`'s, as JSON, the
 * back end and the precision.
 */
import { type ActionContext, Cluster, type EstimatorOptions, MaxIteration, type Trigger } from 'shardfit';
import { estimatorOf, fitOptions, shardsOf } from '../harness/training.ts';
import { everyWorkload } from '../unlike-workloads.ts';
import { readDataset, report, requestedSteps, secondsSince } from './protocol.ts';

const [name, folder, layout, backend, precision] = process.argv.slice(2);
const workload = everyWorkload[name];
const cluster = await Cluster.local(JSON.parse(layout));
const data = await shardsOf(cluster, workload, readDataset(folder, workload));
const estimator = estimatorOf(workload, { backend, precision } as Partial<EstimatorOptions>);
const requests = requestedSteps();

let round = { steps: 0, last: 0, start: 0, seconds: 0 };

async function beginRound(): Promise<boolean> {
  const { value: steps } = await requests.next();
  if (steps) round = { steps, last: round.last + steps, start: 0, seconds: 0 };
  return Boolean(steps);
}

/** It keeps the clock, because an action fetches the weights and then looks for changes, which only the pause calls for. */
const roundOver: Trigger = {
  fires({ iteration }) {
    if (iteration === round.last) round.seconds ||= secondsSince(round.start);
    return iteration === round.last;
  },
  horizon() {
    round.start ||= performance.now();
    return { iteration: round.last };
  },
  toString: () => 'the end of a round',
};

async function pause({ loss = Number.NaN, stop }: ActionContext): Promise<void> {
  report({ steps: round.steps, seconds: round.seconds, loss });
  if (!(await beginRound())) stop();
}

if (!(await beginRound())) process.exit();
// The first round counts from the call of `fit`, so it includes compiling.
round.start = performance.now();
const { epochs, iteration } = await estimator.fit(data, {
  ...fitOptions(workload),
  endTrigger: new MaxIteration(1e9),
  actions: [{ when: roundOver, run: pause }],
});
const phases: Record<string, number> = {};
for (const [phase, seconds] of epochs.flatMap(({ time }) => Object.entries(time))) {
  phases[phase] = (phases[phase] ?? 0) + seconds / iteration;
}
report({ phases });
await cluster.stop();
