/**
 * Chooses the executors that train. If the user set no layout, one executor may get all the cores as threads, which
 * need no gradient exchange. The native back end parallelises a whole step, and ONNX Runtime only matrix products.
 */
import { AsyncLocalStorage } from 'node:async_hooks';
import { threadsShareAll } from '../backends/choose.ts';
import type { Driver, Member } from '../cluster/contract.ts';
import { aggregationFor } from './aggregation/choose.ts';
import { sizeOfRole, slicingFor } from './aggregation/slices.ts';
import type { TrainingSetup } from './protocol.ts';

// Rough costs within one machine, from the benchmark's phase timings. They only have to separate the clear cases.
const SECONDS = { message: 1.2e-4, sentFloat: 2.3e-9, writtenFloat: 5e-10 };

/** If embedding rows exceed this share of a step's values, executors with shared memory are faster than threads. */
const MAX_SPARSE_SHARE = 0.04;

const lanes = new AsyncLocalStorage<number>();

/**
 * Makes each fit inside `work` train on the one executor that `lane` selects, if the rows fit in its memory. Fits in
 * different lanes then run in parallel without exchanging anything.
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
  // Images and embedding ids are processed in JavaScript, on only one thread of each executor.
  const hasImages = source.feed.layout.inputs.some(({ image }) => image);
  if (!hasImages && threadsShareAll(program, setup.backend))
    return sparseFloats > MAX_SPARSE_SHARE * floats ? members : pooled;

  const peers = members.length - 1;
  const dense = sizeOfRole(program.signature, 'dense');
  const { sliced } = slicingFor(setup, members.length);
  // Embedding rows count twice, since every peer also adds them up.
  const sent = ((sliced ? 2 * dense : members.length * dense) + 2 * sparseFloats * batchSize) / members.length;
  const exchange = peers * ((sliced ? 2 : 1) * SECONDS.message + sent * SECONDS.sentFloat);
  const saved = (batchSize * floats * SECONDS.writtenFloat * peers) / members.length;
  return saved > exchange ? members : pooled;
}
