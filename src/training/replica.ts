import { chooseBackend } from '../backends/choose.ts';
import type { Backend, TrainingRunner, Workspace } from '../backends/contract.ts';
import { aggregationFor } from './aggregation/choose.ts';
import type { Aggregation, TrainedArrays } from './aggregation/contract.ts';
import { Exchange } from './aggregation/exchange.ts';
import { RowFetcher } from './aggregation/lookups.ts';
import { privateRoom } from './aggregation/parts.ts';
import { type Meeting, meetNeighbours } from './aggregation/shared/meeting.ts';
import type { SharedMemory } from './aggregation/shared/memory.ts';
import { flatSize, sizeOfRole } from './aggregation/slices.ts';
import { type Team, withoutNeighbours } from './aggregation/team.ts';
import { agreeOnStatistics } from './batch-statistics.ts';
import { BatchReader } from './batches.ts';
import type { Group } from './collectives.ts';
import { LocalGradients } from './gradients.ts';
import { StateHolder } from './holder.ts';
import { bytesHeld, replicaLayoutOf } from './layout.ts';
import { vectorLengths } from './pieces.ts';
import type { BlockReport, ReplicaDescription, ReplicaStart, StepsLogged, TrainingSetup } from './protocol.ts';
import { claimOnExecutor } from './room.ts';
import { StepLog } from './step-log.ts';
import { WeightUpdate } from './update.ts';

// The arena aligns each array; this covers the gap before one.
const GAP = 16;

interface ReplicaParts {
  readonly description: ReplicaDescription;
  readonly sumsStatistics: boolean;
  readonly team: Team;
  readonly workspace: Workspace;
  readonly shared?: SharedMemory;
  readonly exchange: Exchange;
  readonly holder: StateHolder;
  readonly batches: BatchReader;
  readonly runner: TrainingRunner;
  readonly fetcher?: RowFetcher;
}

/** One executor's hold on the model: its runner, the weights, and the optimizer state of the pieces that it updates. */
export class Replica {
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
  /** What every rank learns alike in a block, as far as it has come. */
  latestBlock: Pick<BlockReport, 'losses' | 'gradientNorm'> = {};
  readonly #parts: ReplicaParts;

  /** All ranks of `group` must open theirs at the same time. Weights and state are zeros until the driver writes them. */
  static async open(start: ReplicaStart, threads: number, group: Group): Promise<Replica> {
    const { setup, executorIds, rank } = start;
    const { program } = setup;
    const backend = await chooseBackend(program, setup.backend, setup.precision);
    const batchStatistics = await agreeOnStatistics(setup.batchStatistics, backend.description, group);
    const sumsStatistics = batchStatistics?.scope === 'global' && group.size > 1;
    const { neighbourhoods, shared } = await meet(start, backend, group);
    let workspace: Workspace | undefined;
    let runner: TrainingRunner | undefined;
    let fetcher: RowFetcher | undefined;
    try {
      const layout = replicaLayoutOf(start, neighbourhoods);
      const model = bytesHeld(start, layout);
      const claim = (batch: number): Promise<void> =>
        claimOnExecutor(group, program.signature, { model, batch }, setup.driverMemory);
      await claim(0);
      const { team, plan, fetched, holdingsOf } = layout;
      const holdings = holdingsOf(team.rank);
      const exchangeOptions = { signature: program.signature, plan, team, shared, bfloat16: setup.wire === 'bfloat16' };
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
      const { neighbours, leads } = team;
      const holder = new StateHolder(start, { weights, arena, shared, neighbours, rank: team.rank, holdingsOf });
      const batches = new BatchReader(setup.source, rank, executorIds.length);
      const maxRows = Math.max(1, Math.ceil(batches.mostLocalRows(setup.batchSize) / setup.microBatches));
      runner = await workspace.openTraining(program, { maxRows, weights, gradients, hasPeers: sumsStatistics });
      if (fetched.length > 0) fetcher = await RowFetcher.open(program, fetched, { team, workspace, weights, maxRows });
      // The system hands out pages only as they are first written, so it is not yet too late.
      await claim(runner.scratchBytes ?? 0);
      shared?.commit(rank, stateLengths);
      const description = {
        ...{ backend: backend.description, threads, maxRows, neighbourhoods, batchStatistics, leads },
        pieces: holder.bounds,
        holdsAllSlices: holdings.own.every(({ sliced }) => !sliced),
      };
      const parts = {
        description,
        sumsStatistics,
        team,
        workspace,
        shared,
        exchange,
        holder,
        batches,
        runner,
        fetcher,
      };
      return new Replica(start, parts);
    } catch (error) {
      await Promise.all([runner?.dispose(), fetcher?.dispose()]);
      workspace?.dispose();
      shared?.release();
      throw error;
    }
  }

  private constructor({ setup, executorIds, rank }: ReplicaStart, parts: ReplicaParts) {
    const { team, workspace, exchange, holder, batches, runner, fetcher } = parts;
    const { weights, gradients } = exchange;
    const { own, mirrored } = holder;
    this.#parts = parts;
    this.setup = setup;
    this.executorIds = executorIds;
    this.rank = rank;
    this.description = parts.description;
    this.sumsStatistics = parts.sumsStatistics;
    this.aggregation = aggregationFor(setup.aggregation);
    this.batches = batches;
    this.runner = runner;
    this.local = new LocalGradients(setup, { runner, batches, workspace, gradients, fetcher });
    this.exchange = exchange;
    this.holder = holder;
    const { arena } = workspace;
    this.update = new WeightUpdate(setup, { team, own, mirrored, exchange, arena, constrain: runner.constrain });
    this.trained = {
      weights: weights.subarray(0, this.#trainedWeights),
      history: [...own.flatMap(({ optimizerState }) => optimizerState), ...this.update.extras.history],
    };
    this.log = this.#logOf(rank);
  }

  /** How far this rank and its neighbours have come. */
  logs(): StepsLogged[] {
    return this.#parts.team.neighbours.map((rank) => ({
      rank,
      ...this.latestBlock,
      ...(rank === this.rank ? this.log : this.#logOf(rank)).read(),
    }));
  }

  /** Views of the weights and gradients may read as zeros afterwards, unless `keepValues` is set. */
  async dispose({ keepValues = false }: { readonly keepValues?: boolean } = {}): Promise<void> {
    const { workspace, shared, fetcher } = this.#parts;
    try {
      this.batches.close();
      await Promise.all([this.runner.dispose(), fetcher?.dispose()]);
      workspace.dispose();
    } finally {
      shared?.release(keepValues ? [this.exchange.weights, this.exchange.gradients] : []);
    }
  }

  get #trainedWeights(): number {
    const { signature } = this.setup.program;
    return flatSize(signature) - sizeOfRole(signature, 'frozen');
  }

  #logOf(rank: number): StepLog {
    return new StepLog(this.#parts.shared?.logRoomOf(rank) ?? privateRoom(), this.#trainedWeights);
  }
}

async function meet({ setup, host }: ReplicaStart, { usesAnyMemory }: Backend, group: Group): Promise<Meeting> {
  // Rounded gradients would give other bits than those read in place, and a replacement may land on another host.
  const mayShare = group.size > 1 && setup.wire === 'float32' && aggregationFor(setup.aggregation).stepsTogether;
  if (!mayShare) return { neighbourhoods: withoutNeighbours(group.size) };
  return meetNeighbours(group, { signature: setup.program.signature, host, usesAnyMemory });
}
