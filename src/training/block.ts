/** The inner loop: an executor runs a block of steps in time with its peers. */

import type { StepResult } from '../backends/contract.ts';
import type { TaskContext } from '../cluster/contract.ts';
import { metricFromSpec } from '../metrics/resolve.ts';
import { Group } from './collectives.ts';
import type { Block, BlockReport } from './protocol.ts';
import type { Replica } from './replica.ts';
import { Stopwatch } from './stopwatch.ts';
import { Tallies } from './tallies.ts';

export async function runBlock(
  replica: Replica,
  block: Block,
  channel: string,
  context: TaskContext,
): Promise<BlockReport> {
  const { setup, batches, exchange } = replica;
  const watch = new Stopwatch();
  const group = new Group(context.channel(channel), replica.executorIds, replica.rank);
  const metrics = setup.metrics.map(({ spec, output }) => ({ metric: metricFromSpec(spec), output }));
  const tallies = new Tallies(metrics, setup.program.signature, setup.fromLogits);
  const { labels } = replica.runner;
  const afterRun = (rows: number, { outputs }: StepResult): void => tallies.add({ rows, outputs, labels });
  const afterStage = (stage: number): void => exchange.sendThrough(group, stage);
  await batches.enter(context, block.epoch);

  const { length } = block.rates;
  const aggregator = replica.aggregation.beginBlock({ ...block, steps: length }, group, replica.trained);
  let [steps, localRows] = [0, 0];
  let gradientNorm: number | undefined;
  while (steps < length) {
    const step = steps++;
    const iteration = block.iteration + step;
    const isLast = steps === length;
    watch.tracedIteration = block.traceSteps.includes(iteration + 1) ? iteration + 1 : undefined;
    const from = block.place + step * setup.batchSize;
    const batchRows = Math.min(setup.batchSize, batches.rows - from);
    const rows = batches.select(from, from + batchRows);
    localRows += rows;

    const totalRows = aggregator.rowsOfUpdate(rows, batchRows);
    const contribution = await replica.local.compute({ rows, totalRows, iteration, watch, afterStage, afterRun });
    const loss = await exchange.collect(group, contribution);
    watch.lap('exchange');
    // A loss that is not finite would spread to every weight; leaving its update out keeps them usable.
    if (Number.isFinite(loss) && totalRows > 0) {
      const update = { iteration, rate: block.rates[step], decay: block.decays?.[step], measureNorm: isLast, watch };
      gradientNorm = await replica.update(group, update);
    }

    const finishing = aggregator.finishStep(step, loss, rows, batchRows);
    if (finishing) {
      await finishing;
      watch.lap('exchange');
    }
    if (aggregator.endsEarly(loss)) break;
  }
  return {
    steps,
    losses: aggregator.losses?.subarray(0, steps),
    gradientNorm,
    tallies: tallies.totals,
    rows: localRows,
    time: watch.seconds,
    bytesSent: group.bytesSent,
    spans: watch.spans,
  };
}
