/** The inner loop: an executor runs a block of steps in sync with its peers. */

import type { TaskContext } from '../cluster/contract.ts';
import { metricFromSpec } from '../metrics/resolve.ts';
import { Group } from './collectives.ts';
import type { GradientRequest } from './gradients.ts';
import type { Block, BlockReport } from './protocol.ts';
import type { Replica } from './replica.ts';
import { Stopwatch } from './stopwatch.ts';
import { Tallies } from './tallies.ts';
import { EventLoopTurns } from './turns.ts';
import type { UpdateRequest } from './update.ts';

export async function runBlock(
  replica: Replica,
  block: Block,
  channel: string,
  context: TaskContext,
): Promise<BlockReport> {
  const { setup, batches, exchange, log } = replica;
  const { length } = block.rates;
  const watch = new Stopwatch();
  const turns = new EventLoopTurns(context.signal);
  const group = new Group(context, channel, replica.executorIds, replica.rank);
  const aggregator = replica.aggregation.beginBlock({ ...block, steps: length }, group, replica.trained);
  const metrics = setup.metrics.map(({ spec, output }) => ({ metric: metricFromSpec(spec), output }));
  const tallies = new Tallies(metrics, setup.program.signature, setup.fromLogits);
  const { labels } = replica.runner;
  const sumStatistics = (values: Float32Array): Promise<void> | undefined => {
    watch.lap('compute');
    const summing = exchange.sum(group, values);
    if (summing) return summing.then(() => watch.lap('exchange'));
    watch.lap('exchange');
    return undefined;
  };
  // The smallest steps take microseconds, so the loop reuses these two requests and awaits only pending work.
  const gradients: GradientRequest = {
    rows: 0,
    totalRows: 0,
    iteration: 0,
    watch,
    group,
    sumAcross: replica.sumsStatistics ? sumStatistics : undefined,
    afterRun: metrics.length > 0 ? (rows, { outputs }) => tallies.add({ rows, outputs, labels }) : undefined,
  };
  const update: UpdateRequest = { group, watch, iteration: 0, rate: 0, decay: undefined, measureNorm: false };
  await batches.enter(context, block.epoch);

  const share = { tallies: tallies.totals, rows: 0, time: watch.seconds, bytesSent: 0 };
  const latest = { losses: aggregator.losses, gradientNorm: undefined as number | undefined };
  replica.latestBlock = latest;
  let steps = 0;
  while (steps < length) {
    const step = steps++;
    const iteration = block.iteration + step;
    watch.tracedIteration = block.traceSteps.includes(iteration + 1) ? iteration + 1 : undefined;
    const from = block.place + step * setup.batchSize;
    const batchRows = Math.min(setup.batchSize, batches.rows - from);
    const rows = batches.select(from, from + batchRows);

    gradients.rows = rows;
    gradients.totalRows = aggregator.rowsOfUpdate(rows, batchRows);
    gradients.iteration = iteration;
    const collecting = exchange.collect(group, await replica.local.compute(gradients));
    if (collecting) await collecting;
    const { loss } = exchange;
    watch.lap('exchange');
    log.beginUpdate();
    // A non-finite loss would spread NaN to every weight. Skipping the update keeps the weights usable.
    if (Number.isFinite(loss) && gradients.totalRows > 0) {
      update.iteration = iteration;
      update.rate = block.rates[step];
      update.decay = block.decays?.[step];
      update.measureNorm = steps === length;
      latest.gradientNorm = await replica.update.apply(update);
    }

    const finishing = aggregator.finishStep(step, loss, rows, batchRows);
    if (finishing) {
      await finishing;
      watch.lap('exchange');
    }
    share.rows += rows;
    share.bytesSent = group.bytesSent;
    log.finishStep(share);
    if (aggregator.endsEarly(loss)) break;
    if (turns.isDue) await turns.take();
  }
  const losses = aggregator.reportsLosses ? aggregator.losses.subarray(0, steps) : undefined;
  return { ...share, steps, losses, gradientNorm: latest.gradientNorm, spans: watch.spans };
}
