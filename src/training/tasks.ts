/** The tasks that executors run for an estimator. */
import type { BuildJob, PartitionInfo, PartitionRef } from '../../shards/core/contract.ts';
import { buildPartition, withPartition } from '../../shards/core/partition.ts';
import type { Program } from '../backends/contract.ts';
import type { TaskContext } from '../cluster/contract.ts';
import { collectGarbage } from '../cluster/garbage.ts';
import { flatSize } from './aggregation/slices.ts';
import { runBlock } from './block.ts';
import { Group } from './collectives.ts';
import { ForwardPass, type ForwardSetup } from './forward.ts';
import { type FileAddress, writeLocalSnapshot } from './local-snapshots.ts';
import { forwardPasses, replicas } from './open-models.ts';
import type { Block, BlockReport, ReplicaDescription, ReplicaStart, StepsLogged, WeightRange } from './protocol.ts';
import { openReplica } from './replica.ts';

export { runLoop } from './custom-loop.ts';

interface OnModel {
  readonly handle: string;
}

interface RangeValues extends OnModel {
  readonly ranges: readonly WeightRange[];
  readonly values: readonly Float32Array[];
}

/** 64 MiB. A garbage collection takes far less time than loading a model of this size. */
const MIN_WEIGHTS_TO_COLLECT = 2 ** 24;

function freeEarlierModels({ signature }: Program): void {
  if (flatSize(signature) >= MIN_WEIGHTS_TO_COLLECT) collectGarbage();
}

export async function open(
  { handle, start, threads }: OnModel & { start: ReplicaStart; threads: number },
  context: TaskContext,
): Promise<ReplicaDescription> {
  freeEarlierModels(start.setup.program);
  const replica = await openReplica(start, threads, new Group(context, handle, start.executorIds, start.rank));
  replicas.set(handle, replica);
  return replica.description;
}

export function run(input: OnModel & { block: Block; channel: string }, context: TaskContext): Promise<BlockReport> {
  return runBlock(replicas.get(input.handle), input.block, input.channel, context);
}

export function write({ handle, ranges, values }: RangeValues): void {
  const { holder } = replicas.get(handle);
  for (const [index, range] of ranges.entries()) holder.viewOf(range).set(values[index]);
}

export function read({ handle, ranges }: Omit<RangeValues, 'values'>): Float32Array[] {
  const { holder } = replicas.get(handle);
  return ranges.map((range) => holder.read(range));
}

export function writeSnapshot(input: Omit<RangeValues, 'values'> & { file: FileAddress }): boolean {
  return writeLocalSnapshot(input.file, read(input));
}

export function logs({ handle }: OnModel): StepsLogged[] {
  return replicas.get(handle).logs();
}

export async function close({ handle, keepValues }: OnModel & { keepValues?: boolean }): Promise<void> {
  await replicas.take(handle)?.dispose(keepValues);
}

export async function openForward(input: OnModel & { setup: ForwardSetup }, context: TaskContext): Promise<void> {
  freeEarlierModels(input.setup.program);
  forwardPasses.set(input.handle, await ForwardPass.open(input.setup, context.self.threads));
}

export function writeForward({ handle, ranges, values }: RangeValues): void {
  const pass = forwardPasses.get(handle);
  for (const [index, range] of ranges.entries()) pass.write(range, values[index]);
}

export function tally(input: OnModel & { ref: PartitionRef; rows: number }, context: TaskContext): Promise<unknown[]> {
  return withPartition(input.ref, context, (records) =>
    forwardPasses.get(input.handle).tally(records, input.rows, context.signal),
  );
}

export function predict({ handle, job }: OnModel & { job: BuildJob }, context: TaskContext): Promise<PartitionInfo> {
  return buildPartition(job, context, ([source, records]) =>
    forwardPasses.get(handle).predict(source, records, context.signal),
  );
}

export async function closeForward({ handle }: OnModel): Promise<void> {
  await forwardPasses.take(handle)?.dispose();
}
