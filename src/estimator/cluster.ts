import { z } from 'zod';
import type { Pipeline } from '../../shards/features/pipeline.ts';
import type { TabularEncoder } from '../../shards/features/tabular-encoder.ts';
import type { XShards } from '../../shards/xshards.ts';
import { BaseCluster, driverOf } from '../cluster/base-cluster.ts';
import { shipAtCall } from '../cluster/functions/ship.ts';
import { checkOptions } from '../options/check.ts';
import type { RunContext } from '../training/custom-loop.ts';
import { runOnAll } from './custom-loop.ts';
import { Estimator } from './estimator.ts';
import type { BatchOptions } from './options.ts';
import { batchSchema, instanceOf, shards } from './schemas.ts';

/** The options that `fit` shares apply to the trainer's batches. */
export interface RunOptions<Args extends readonly unknown[]> extends Omit<BatchOptions, 'cluster'> {
  /** Passed to the function after its context. */
  readonly args?: Args;
  readonly data?: XShards;
  /** Gives the function a `trainer`. The trained weights return to this estimator's model. */
  readonly estimator?: Estimator<TabularEncoder | Pipeline>;
}

const runSchema = batchSchema.omit({ cluster: true }).extend({
  args: z.array(z.unknown()).optional(),
  data: shards.optional(),
  estimator: instanceOf((value) => value instanceof Estimator, 'an Estimator').optional(),
});

// `run` is added here because it knows shards and estimators, which the cluster layer does not.
/** Executor processes that hold data and train. They end when the driver does, and an idle cluster lets it exit. */
export class Cluster extends BaseCluster {
  /** Runs `fn` on every executor and returns the results by rank. Fails if a rank throws, returns early or is lost. */
  async run<Result, Args extends readonly unknown[] = []>(
    fn: (context: RunContext, ...args: Args) => Result,
    options: RunOptions<Args> = {},
  ): Promise<Awaited<Result>[]> {
    checkOptions('cluster.run', runSchema, options);
    const { args, data, estimator, ...batchOptions } = options;
    const shipped = await shipAtCall(fn, 'cluster.run', args);
    const call = { fn: shipped, driver: await driverOf(this) };
    if (data && data.lineage.driver !== call.driver) {
      throw new Error('cluster.run: `data` is on another cluster. Read it with this one as its `cluster` option.');
    }
    if (estimator && !data) throw new TypeError('cluster.run: `estimator` needs `data` to train on.');
    const outcomes = await (estimator && data
      ? estimator.trainInLoop({ ...call, data }, batchOptions)
      : runOnAll({ ...call, data }));
    return outcomes.map(({ result }) => result as Awaited<Result>);
  }
}
