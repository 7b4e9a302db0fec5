/** The inner loop: an executor runs a block of steps in time with its peers. */

import type { StepResult } from '../backends/contract.ts';
import type { TaskContext } from '../cluster/contract.ts';
import { metricFromSpec } from '../metrics/resolve.ts';
import { Group } from './collectives.ts';
import type { Block, BlockReport } from './protocol.ts';
import type { Replica } from './replica.ts';
import { sizeOfRole } from './slices.ts';
import { Stopwatch } from './stopwatch.ts';
import { Tallies } from './tallies.ts';

export async function runBlock(
  replica: Replica,
  block: Block,
  channel: string,
  context: TaskContext,
): Promise<BlockReport> {
  const { setup, batches, exchange } = replica;
  const { averageEvery } = setup;
  const watch = new Stopwatch();
  const group = new Group(context.channel(channel), replica.executorIds, replica.rank);
  const metrics = setup.metrics.map(({ spec, output }) => ({ metric: metricFromSpec(spec), output }));
  const tallies = new Tallies(metrics, setup.program.signature, setup.fromLogits);
  const { labels } = replica.runner;
  const afterRun = (rows: number, { outputs }: StepResult): void => tallies.add({ rows, outputs, labels });
  const afterStage = averageEvery ? undefined : (stage: number): void => exchange.sendThrough(group, stage);
  await batches.enter(context, block.epoch);

  const losses = new Float64Array(block.rates.length);
  const round = { rows: 0, totalRows: 0 };
  let [steps, localRows] = [0, 0];
  let gradientNorm: number | undefined;
  while (steps < losses.length) {
    const step = steps++;
    const iteration = block.iteration + step;
    const isLast = steps === losses.length;
    watch.tracedIteration = block.traceSteps.includes(iteration + 1) ? iteration + 1 : undefined;
    const from = block.place + step * setup.batchSize;
    const batchRows = Math.min(setup.batchSize, batches.rows - from);
    const rows = batches.select(from, from + batchRows);
    localRows += rows;

    const totalRows = averageEvery ? rows : batchRows;
    const contribution = await replica.local.compute({ rows, totalRows, iteration, watch, afterStage, afterRun });
    const loss = await exchange.collect(group, contribution);
    watch.lap('exchange');
    // A loss that is not finite would spread to every weight; leaving its update out keeps them usable.
    if (Number.isFinite(loss) && totalRows > 0) {
      const update = { iteration, rate: block.rates[step], decay: block.decays?.[step], measureNorm: isLast, watch };
      gradientNorm = await replica.update(group, update);
    }

    if (!averageEvery) {
      losses[step] = loss;
      if (endsBlock(loss, block)) break;
      continue;
    }
    losses[step] = (loss * rows) / batchRows;
    round.rows += rows;
    round.totalRows += batchRows;
    if (isLast || (iteration + 1) % averageEvery === 0) {
      await averageReplicas(replica, group, round.rows / round.totalRows, isLast && block.settle);
      round.rows = round.totalRows = 0;
      watch.lap('exchange');
    }
  }
  return {
    steps,
    losses: averageEvery || replica.rank === 0 ? losses.subarray(0, steps) : undefined,
    gradientNorm,
    tallies: tallies.totals,
    rows: localRows,
    time: watch.seconds,
    bytesSent: group.bytesSent,
    spans: watch.spans,
  };
}

/** Every rank sees the same global loss, so all stop on the same step without asking the driver. */
function endsBlock(loss: number, { lossBelow = -Infinity, lossAbove = Infinity }: Block): boolean {
  return !Number.isFinite(loss) || loss < lossBelow || loss > lossAbove;
}

async function averageReplicas(replica: Replica, group: Group, share: number, withState: boolean): Promise<void> {
  const { signature } = replica.setup.program;
  const arrays = [replica.weights.subarray(0, replica.weights.length - sizeOfRole(signature, 'frozen'))];
  if (withState) {
    for (const { optimizerState, extras } of replica.pieces) {
      arrays.push(...optimizerState, ...(extras.average ? [extras.average] : []));
    }
  }
  for (const array of arrays) {
    for (let index = 0; index < array.length; index++) array[index] *= share;
    await group.sum(array);
  }
}
