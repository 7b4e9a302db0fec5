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
import type { Block, BlockReport, ReplicaDescription, ReplicaStart, StepsLogged, Stretch } from './protocol.ts';
import { openReplica } from './replica.ts';

export { runLoop } from './custom-loop.ts';

interface InSession {
  readonly session: string;
}

interface Delivery extends InSession {
  readonly stretches: readonly Stretch[];
  readonly values: readonly Float32Array[];
}

/** 64 MiB. A garbage collection takes far less time than loading a model of this size. */
const FEWEST_WEIGHTS_TO_COLLECT = 2 ** 24;

function freeEarlierModels({ signature }: Program): void {
  if (flatSize(signature) >= FEWEST_WEIGHTS_TO_COLLECT) collectGarbage();
}

export async function open(
  { session, start, threads }: InSession & { start: ReplicaStart; threads: number },
  context: TaskContext,
): Promise<ReplicaDescription> {
  freeEarlierModels(start.setup.program);
  const replica = await openReplica(start, threads, new Group(context, session, start.executorIds, start.rank));
  replicas.set(session, replica);
  return replica.description;
}

export function run(input: InSession & { block: Block; channel: string }, context: TaskContext): Promise<BlockReport> {
  return runBlock(replicas.get(input.session), input.block, input.channel, context);
}

export function write({ session, stretches, values }: Delivery): void {
  const { holder } = replicas.get(session);
  for (const [index, stretch] of stretches.entries()) holder.viewOf(stretch).set(values[index]);
}

export function read({ session, stretches }: Omit<Delivery, 'values'>): Float32Array[] {
  const { holder } = replicas.get(session);
  return stretches.map((stretch) => holder.read(stretch));
}

export function writeSnapshot(input: Omit<Delivery, 'values'> & { file: FileAddress }): boolean {
  return writeLocalSnapshot(input.file, read(input));
}

export function logs({ session }: InSession): StepsLogged[] {
  return replicas.get(session).logs();
}

export async function close({ session, keepValues }: InSession & { keepValues?: boolean }): Promise<void> {
  await replicas.take(session)?.dispose(keepValues);
}

export async function openForward(input: InSession & { setup: ForwardSetup }, context: TaskContext): Promise<void> {
  freeEarlierModels(input.setup.program);
  forwardPasses.set(input.session, await ForwardPass.open(input.setup, context.self.threads));
}

export function writeForward({ session, stretches, values }: Delivery): void {
  const pass = forwardPasses.get(session);
  for (const [index, stretch] of stretches.entries()) pass.write(stretch, values[index]);
}

export function tally(
  input: InSession & { ref: PartitionRef; rows: number },
  context: TaskContext,
): Promise<unknown[]> {
  return withPartition(input.ref, context, (records) =>
    forwardPasses.get(input.session).tally(records, input.rows, context.signal),
  );
}

export function predict({ session, job }: InSession & { job: BuildJob }, context: TaskContext): Promise<PartitionInfo> {
  return buildPartition(job, context, ([source, records]) =>
    forwardPasses.get(session).predict(source, records, context.signal),
  );
}

export async function closeForward({ session }: InSession): Promise<void> {
  await forwardPasses.take(session)?.dispose();
}
