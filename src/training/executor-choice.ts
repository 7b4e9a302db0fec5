/**
 * Which executors train. A cluster that was given no layout may lend all its cores to one executor, whose threads
 * exchange nothing. In generated code they share all of a step. On ONNX Runtime they share only the matrix products.
 */
import { AsyncLocalStorage } from 'node:async_hooks';
import { threadsShareAll } from '../backends/choose.ts';
import type { Driver, Member } from '../cluster/contract.ts';
import { aggregationFor } from './aggregation/choose.ts';
import { sizeOfRole, slicingFor } from './aggregation/slices.ts';
import type { TrainingSetup } from './protocol.ts';

// Rough costs within one machine, from the benchmark's phases. They only have to tell the clear cases apart.
const SECONDS = { message: 1.2e-4, sentFloat: 2.3e-9, writtenFloat: 5e-10 };

/** Where embedding rows are more of a step's values than this, executors that share memory beat threads. */
const MOST_SPARSE_SHARE = 0.04;

const lanes = new AsyncLocalStorage<number>();

/**
 * Has each fit within `work` train on one executor, if its rows fit there. Fits in different lanes then run side by side
 * and exchange nothing.
 */
export function onOneExecutor<Result>(lane: number, work: () => Result): Result {
  return lanes.run(lane, work);
}

export function executorsForFit({ members, poolsThreads }: Driver, setup: TrainingSetup): readonly Member[] {
  const { program, batchSize, aggregation, source } = setup;
  // After a loss, a survivor has its code loaded and holds some of the rows, so it starts sooner than the replacement.
  const [first] = members.toSorted((a, b) => a.id - b.id);
  const rows = source.sizes.reduce((total, size) => total + size, 0);
  const holdsAll = ({ memoryBytes }: Member): boolean => 4 * rows * source.feed.layout.words <= memoryBytes / 2;
  const lane = lanes.getStore();
  const own = lane === undefined ? undefined : members[lane % members.length];
  if (own && holdsAll(own)) return [own];
  if (!poolsThreads || !aggregationFor(aggregation).stepsTogether || !program.work || !holdsAll(first)) return members;

  const pooled = [{ ...first, threads: members.reduce((total, { threads }) => total + threads, 0) }];
  const { floats, sparseFloats } = program.work;
  // JavaScript unpacks images and sorts out the ids of embeddings, on one thread of each executor.
  const hasImages = source.feed.layout.inputs.some(({ image }) => image);
  if (!hasImages && threadsShareAll(program, setup.backend))
    return sparseFloats > MOST_SPARSE_SHARE * floats ? members : pooled;

  const peers = members.length - 1;
  const dense = sizeOfRole(program.signature, 'dense');
  const { sliced } = slicingFor(setup, members.length);
  // Embedding rows count twice, since every peer also adds them up.
  const sent = ((sliced ? 2 * dense : members.length * dense) + 2 * sparseFloats * batchSize) / members.length;
  const exchange = peers * ((sliced ? 2 : 1) * SECONDS.message + sent * SECONDS.sentFloat);
  const saved = (batchSize * floats * SECONDS.writtenFloat * peers) / members.length;
  return saved > exchange ? members : pooled;
}
