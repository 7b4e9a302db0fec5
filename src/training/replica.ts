import { chooseBackend } from '../backends/choose.ts';
import type { Backend, TrainingRunner, Workspace } from '../backends/contract.ts';
import { aggregationFor } from './aggregation/choose.ts';
import type { Aggregation, TrainedArrays } from './aggregation/contract.ts';
import { Exchange } from './aggregation/exchange.ts';
import { RowFetcher } from './aggregation/lookups.ts';
import { privateBuffer } from './aggregation/parts.ts';
import { type Discovery, findNeighbours } from './aggregation/shared/discovery.ts';
import { flatSize, sizeOfRole } from './aggregation/slices.ts';
import { withoutNeighbours } from './aggregation/team.ts';
import { agreeOnStatistics } from './batch-statistics.ts';
import { BatchReader } from './batches.ts';
import type { Group } from './collectives.ts';
import { LocalGradients } from './gradients.ts';
import { StateHolder } from './holder.ts';
import { bytesHeld, replicaLayoutOf, vectorLengths } from './layout.ts';
import { claimOnExecutor } from './memory-limit.ts';
import type { BlockReport, ReplicaDescription, ReplicaStart, StepsLogged, TrainingSetup } from './protocol.ts';
import { StepLog } from './step-log.ts';
import { WeightUpdate } from './update.ts';

// The arena aligns each array; this covers the gap before one.
const GAP = 16;

/** One executor's copy of the model: its runner, the weights, and the optimizer state of the pieces it updates. */
export interface Replica {
  readonly setup: TrainingSetup;
  readonly executorIds: readonly number[];
  readonly rank: number;
  readonly description: ReplicaDescription;
  /** Whether each step waits for the other executors' batch statistics. */
  readonly sumsStatistics: boolean;
  readonly aggregation: Aggregation;
  readonly batches: BatchReader;
  readonly runner: TrainingRunner;
  readonly local: LocalGradients;
  readonly exchange: Exchange;
  readonly holder: StateHolder;
  readonly update: WeightUpdate;
  readonly trained: TrainedArrays;
  readonly log: StepLog;
  /** The latest block's results so far. They are equal on all ranks, so any survivor can report them in a rescue. */
  latestBlock: Pick<BlockReport, 'losses' | 'gradientNorm'>;
  /** The progress of this rank and its neighbours. */
  logs(): StepsLogged[];
  /** Views of the weights and gradients may read as zeros afterwards, unless `keepValues` is set. */
  dispose(keepValues?: boolean): Promise<void>;
}

/** All ranks of `group` must open theirs at the same time. Weights and state are zeros until the driver writes them. */
export async function openReplica(start: ReplicaStart, threads: number, group: Group): Promise<Replica> {
  const { setup, executorIds, rank } = start;
  const { program } = setup;
  const backend = await chooseBackend(program, setup.backend, setup.precision);
  const batchStatistics = await agreeOnStatistics(setup.batchStatistics, backend.description, group);
  const sumsStatistics = batchStatistics?.scope === 'global' && group.size > 1;
  const batches = new BatchReader(setup.source, rank, executorIds.length);
  const { neighbourhoods, shared } = await discover(start, backend, group);
  let workspace: Workspace | undefined;
  let runner: TrainingRunner | undefined;
  let fetcher: RowFetcher | undefined;
  const release = async (kept: Float32Array[]): Promise<void> => {
    try {
      batches.close();
      await Promise.all([runner?.dispose(), fetcher?.dispose()]);
      workspace?.dispose();
    } finally {
      shared?.release(kept);
    }
  };
  try {
    const layout = replicaLayoutOf(start, neighbourhoods);
    const model = bytesHeld(start, layout);
    const claim = (batch: number): Promise<void> =>
      claimOnExecutor(group, program.signature, { model, batch }, setup.driverMemory);
    await claim(0);
    const { team, slicing, fetched, holdingsOf } = layout;
    const holdings = holdingsOf(team.rank);
    const bfloat16 = setup.wire === 'bfloat16';
    const exchangeOptions = { signature: program.signature, slicing, team, shared, bfloat16 };
    const stateLengths = vectorLengths(start, holdings.own);
    const demands = [
      Exchange.demandOf(exchangeOptions),
      WeightUpdate.demandOf(setup, holdings),
      LocalGradients.demandOf(setup),
      ...[...stateLengths, ...vectorLengths(start, holdings.mirrored)].map((floats) => ({ floats, arrays: 1 })),
    ];
    const floats = demands.reduce((total, demand) => total + demand.floats + GAP * demand.arrays, 0);
    workspace = backend.open({ threads, floats });

    const { arena } = workspace;
    const exchange = new Exchange(exchangeOptions, arena);
    const { weights, gradients } = exchange;
    const holder = new StateHolder(start, { weights, arena, shared, team, holdingsOf });
    const maxRows = Math.max(1, Math.ceil(batches.maxLocalRows(setup.batchSize) / setup.microBatches));
    runner = await workspace.openTraining(program, { maxRows, weights, gradients, hasPeers: sumsStatistics });
    if (fetched.length > 0) fetcher = await RowFetcher.open(program, fetched, { team, workspace, weights, maxRows });
    // The runner's pages are allocated only when first written, so there is still time to refuse.
    await claim(runner.scratchBytes ?? 0);
    shared?.commit(rank, stateLengths);

    const { own, mirrored } = holder;
    const local = new LocalGradients(setup, { runner, batches, workspace, gradients, fetcher });
    const update = new WeightUpdate(setup, { team, own, mirrored, exchange, arena, constrain: runner.constrain });
    const trainedWeights = flatSize(program.signature) - sizeOfRole(program.signature, 'frozen');
    const logOf = (of: number): StepLog => new StepLog(shared?.logBufferOf(of) ?? privateBuffer(), trainedWeights);
    const log = logOf(rank);
    return {
      ...{ setup, executorIds, rank, sumsStatistics, batches, runner, local, exchange, holder, update, log },
      description: {
        ...{ backend: backend.description, threads, maxRows, neighbourhoods, batchStatistics, leads: team.leads },
        pieces: holder.bounds,
        holdsAllSlices: holdings.own.every(({ sliced }) => !sliced),
      },
      aggregation: aggregationFor(setup.aggregation),
      trained: {
        weights: weights.subarray(0, trainedWeights),
        history: [...own.flatMap(({ optimizerState }) => optimizerState), ...update.extras.history],
      },
      latestBlock: {},
      logs(this: Replica) {
        const progressOf = (of: number) => (of === rank ? log : logOf(of)).read();
        return team.neighbours.map((of) => ({ rank: of, ...this.latestBlock, ...progressOf(of) }));
      },
      dispose: (keepValues) => release(keepValues ? [weights, gradients] : []),
    };
  } catch (error) {
    await release([]);
    throw error;
  }
}

async function discover({ setup, host }: ReplicaStart, { usesAnyMemory }: Backend, group: Group): Promise<Discovery> {
  // Rounded gradients would differ from those read in place, and a replacement may land on another host.
  const mayShare = group.size > 1 && setup.wire === 'float32' && aggregationFor(setup.aggregation).stepsTogether;
  if (!mayShare) return { neighbourhoods: withoutNeighbours(group.size) };
  return findNeighbours(group, { signature: setup.program.signature, host, usesAnyMemory });
}
