import { chooseBackend } from '../backends/choose.ts';
import type { Backend, TrainingRunner, Workspace } from '../backends/contract.ts';
import { aggregationFor } from './aggregation/choose.ts';
import type { Aggregation, TrainedArrays } from './aggregation/contract.ts';
import { Exchange } from './aggregation/exchange.ts';
import { holdingsOf } from './aggregation/holdings.ts';
import { type Meeting, meetNeighbours } from './aggregation/shared/meeting.ts';
import type { SharedMemory } from './aggregation/shared/memory.ts';
import { sizeOfRole, slicePlanFor } from './aggregation/slices.ts';
import { Team, withoutNeighbours } from './aggregation/team.ts';
import { agreeOnStatistics } from './batch-statistics.ts';
import { BatchReader } from './batches.ts';
import type { Group } from './collectives.ts';
import { LocalGradients } from './gradients.ts';
import type { PieceState, ReplicaDescription, ReplicaStart, TrainingSetup } from './protocol.ts';
import { WeightUpdate } from './update.ts';

// The arena aligns each array; this covers the gap before one.
const GAP = 16;

interface ReplicaParts {
  readonly description: ReplicaDescription;
  readonly sumsStatistics: boolean;
  readonly workspace: Workspace;
  readonly shared?: SharedMemory;
  readonly exchange: Exchange;
  readonly batches: BatchReader;
  readonly runner: TrainingRunner;
  readonly update: WeightUpdate;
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
  readonly update: WeightUpdate;
  readonly trained: TrainedArrays;
  readonly #workspace: Workspace;
  readonly #shared: SharedMemory | undefined;

  /** All ranks of `group` must open theirs at the same time. */
  static async open(start: ReplicaStart, threads: number, group: Group): Promise<Replica> {
    const { setup, executorIds, rank } = start;
    const { program } = setup;
    const backend = await chooseBackend(program, setup.backend, setup.precision);
    const batchStatistics = await agreeOnStatistics(setup.batchStatistics, backend.description, group);
    const sumsStatistics = batchStatistics?.scope === 'global' && group.size > 1;
    const { neighbourhoods, shared } = await meet(start, backend, group);
    let workspace: Workspace | undefined;
    let runner: TrainingRunner | undefined;
    try {
      const { stepsTogether } = aggregationFor(setup.aggregation);
      const team = stepsTogether ? new Team(rank, neighbourhoods) : new Team(0, withoutNeighbours(1));
      const plan = slicePlanFor(setup, team.size, team.sharesMemory);
      const holdings = holdingsOf(program, plan, team);
      const layout = { signature: program.signature, plan, team, shared, bfloat16: setup.wire === 'bfloat16' };
      const demands = [
        Exchange.demandOf(layout),
        WeightUpdate.demandOf(start, holdings),
        LocalGradients.demandOf(setup),
      ];
      const floats = demands.reduce((total, demand) => total + demand.floats + GAP * demand.arrays, 0);
      workspace = backend.open({ threads, floats });

      const { arena } = workspace;
      const exchange = new Exchange(layout, arena);
      const { weights, gradients } = exchange;
      if (team.leads) weights.set(start.weights);
      await exchange.meetNeighbours(group);
      const batches = new BatchReader(setup.source, rank, executorIds.length);
      const maxRows = Math.max(1, Math.ceil(batches.mostLocalRows(setup.batchSize) / setup.microBatches));
      runner = await workspace.openTraining(program, { maxRows, weights, gradients, hasPeers: sumsStatistics });
      const update = new WeightUpdate(start, { team, holdings, exchange, arena, constrain: runner.constrain });
      const description = { backend: backend.description, threads, maxRows, neighbourhoods, batchStatistics };
      return new Replica(start, { description, sumsStatistics, workspace, shared, exchange, batches, runner, update });
    } catch (error) {
      await runner?.dispose();
      workspace?.dispose();
      shared?.release();
      throw error;
    }
  }

  private constructor({ setup, executorIds, rank }: ReplicaStart, parts: ReplicaParts) {
    const { workspace, exchange, batches, runner, update } = parts;
    const { weights, gradients } = exchange;
    this.setup = setup;
    this.executorIds = executorIds;
    this.rank = rank;
    this.description = parts.description;
    this.sumsStatistics = parts.sumsStatistics;
    this.aggregation = aggregationFor(setup.aggregation);
    this.batches = batches;
    this.runner = runner;
    this.local = new LocalGradients(setup, runner, batches, workspace, gradients);
    this.exchange = exchange;
    this.update = update;
    this.trained = {
      weights: weights.subarray(0, weights.length - sizeOfRole(setup.program.signature, 'frozen')),
      history: [...update.pieces.flatMap(({ optimizerState }) => optimizerState), ...update.extras.history],
    };
    this.#workspace = workspace;
    this.#shared = parts.shared;
  }

  /** This rank's part of a snapshot, as live views: its own slice, and from the first rank the moving statistics. */
  report(): PieceState[] {
    const slice = this.update.pieces.filter((piece) => piece.slice === this.rank);
    if (this.rank > 0) return slice;
    const statistics = this.setup.program.signature.weights.flatMap(({ role, offset, size }, weight) => {
      const values = this.exchange.weights.subarray(offset, offset + size);
      return role === 'state' ? [{ weight, start: 0, values, optimizerState: [], extras: {} }] : [];
    });
    return [...slice, ...statistics];
  }

  /** Views of the weights and gradients may read as zeros afterwards, unless `keepValues` is set. */
  async dispose({ keepValues = false }: { readonly keepValues?: boolean } = {}): Promise<void> {
    try {
      this.batches.close();
      await this.runner.dispose();
      this.#workspace.dispose();
    } finally {
      this.#shared?.release(keepValues ? [this.exchange.weights, this.exchange.gradients] : []);
    }
  }
}

async function meet({ setup, host }: ReplicaStart, { usesAnyMemory }: Backend, group: Group): Promise<Meeting> {
  // Rounded gradients would give other bits than those read in place, and a replacement may land on another host.
  const mayShare = group.size > 1 && setup.wire === 'float32' && aggregationFor(setup.aggregation).stepsTogether;
  if (!mayShare) return { neighbourhoods: withoutNeighbours(group.size) };
  return meetNeighbours(group, { signature: setup.program.signature, host, usesAnyMemory });
}
