import type { TrainingRunner } from '../backends/contract.ts';
import { openTrainingRunner } from '../backends/open.ts';
import type { Arena } from '../optim/arena.ts';
import { WasmArena } from '../optim/simd/arena.ts';
import { Updater, updaterFloats } from '../optim/updater.ts';
import { vectorKernels } from '../optim/vectors.ts';
import { aggregationFor } from './aggregation/choose.ts';
import type { Aggregation, TrainedArrays } from './aggregation/contract.ts';
import { Exchange } from './aggregation/exchange.ts';
import { type Piece, piecesOf, type SlicePlan, sizeOfRole, slicePlanFor } from './aggregation/slices.ts';
import { BatchReader } from './batches.ts';
import type { Group } from './collectives.ts';
import { Extras } from './extras.ts';
import { mapState } from './flat.ts';
import { LocalGradients } from './gradients.ts';
import type { PieceState, ReplicaStart, TrainingSetup } from './protocol.ts';
import type { Stopwatch } from './stopwatch.ts';

export interface UpdateRequest {
  readonly iteration: number;
  readonly rate: number;
  readonly decay?: number;
  readonly measureNorm: boolean;
  readonly watch: Stopwatch;
}

// The arena aligns each array; this covers the gap before one.
const GAP = 16;

/** One executor's copy of the model, with the optimizer state of the pieces that it updates. */
export class Replica {
  readonly setup: TrainingSetup;
  readonly executorIds: readonly number[];
  readonly rank: number;
  readonly batches: BatchReader;
  readonly runner: TrainingRunner;
  readonly local: LocalGradients;
  readonly exchange: Exchange;
  readonly weights: Float32Array;
  readonly gradients: Float32Array;
  /** Live views of what this rank updates. */
  readonly pieces: readonly PieceState[];
  readonly aggregation: Aggregation;
  readonly trained: TrainedArrays;
  readonly #sliced: boolean;
  readonly #updater: Updater;
  readonly #extras: Extras;
  readonly #firstTable: number;

  static async open(start: ReplicaStart, threads: number): Promise<Replica> {
    const { setup, executorIds, rank } = start;
    const plan = slicePlanFor(setup, executorIds.length);
    const arena = new WasmArena(capacityFor(start, piecesOf(setup.program.signature, plan, rank)));
    const weights = arena.floats(start.weights.length);
    const gradients = arena.floats(weights.length);
    weights.set(start.weights);
    const batches = new BatchReader(setup.source, rank, executorIds.length);
    const maxRows = Math.max(1, Math.ceil(Math.min(setup.batchSize, batches.localRows) / setup.microBatches));
    const runner = await openTrainingRunner(setup.program, { threads, maxRows, weights, gradients });
    return new Replica(start, { plan, arena, weights, gradients, batches, runner });
  }

  private constructor(start: ReplicaStart, { plan, arena, weights, gradients, batches, runner }: ReplicaParts) {
    const { setup, executorIds, rank } = start;
    const { signature } = setup.program;
    this.setup = setup;
    this.executorIds = executorIds;
    this.rank = rank;
    this.batches = batches;
    this.runner = runner;
    this.weights = weights;
    this.gradients = gradients;
    this.#sliced = plan.sliced;
    this.local = new LocalGradients(setup, runner, batches, arena, gradients);
    this.aggregation = aggregationFor(setup.aggregation);
    const place = this.aggregation.stepsTogether ? { rank, size: executorIds.length } : { rank: 0, size: 1 };
    this.exchange = new Exchange({
      signature,
      plan,
      ...place,
      arena,
      weights,
      gradients,
      bfloat16: setup.wire === 'bfloat16',
    });

    const sources = this.exchange.gradientSources();
    this.#firstTable = sources.length;
    const pieces = piecesOf(signature, plan, rank);
    const segments = pieces.map(({ weight, start, end }, index) => {
      const { name, shape, role } = signature.weights[weight];
      const table = role === 'sparse';
      const values = weights.subarray(start, end);
      return { name, weight, shape, values, gradients: sources[index] ?? [], sliced: plan.sliced && !table, table };
    });
    const { optimizer: spec, clipNorm, clipValue } = setup;
    this.#updater = new Updater({ spec, arena, segments, clipNorm, clipValue });
    this.pieces = segments.map(({ weight, values }, index) => {
      const saved = start.pieces[index];
      const optimizerState = this.#updater.state(index);
      for (const [slot, array] of saved.optimizerState.entries()) optimizerState[slot].set(array);
      const { extras } = mapState({ optimizerState: [], extras: saved.extras }, (array) => {
        const copy = arena.floats(array.length);
        copy.set(array);
        return copy;
      });
      return { weight, start: pieces[index].start - signature.weights[weight].offset, values, optimizerState, extras };
    });
    this.#extras = new Extras(this.pieces, vectorKernels(arena));
    this.trained = {
      weights: weights.subarray(0, weights.length - sizeOfRole(signature, 'frozen')),
      history: [...this.pieces.flatMap(({ optimizerState }) => optimizerState), ...this.#extras.history],
    };
  }

  /** After `exchange.collect`: applies the summed gradients, and leaves the same weights on every executor. */
  async update(
    group: Group,
    { iteration, rate, decay, measureNorm, watch }: UpdateRequest,
  ): Promise<number | undefined> {
    this.exchange.deliver((table, { ids, rows }) => this.#updater.addRows(this.#firstTable + table, ids, rows));
    const sumAcross = async (values: Float64Array): Promise<Float64Array> => {
      watch.lap('update');
      const sums = await group.sum(values);
      watch.lap('exchange');
      return sums;
    };
    const norm = await this.#updater.apply({ iteration, rate, measureNorm, sumAcross });
    this.#extras.run('afterUpdate', decay);
    if (this.#sliced) {
      watch.lap('update');
      await this.exchange.publish(group);
      watch.lap('exchange');
    }
    if (this.runner.constrain) await this.runner.constrain();
    this.#extras.run('afterConstraints', decay);
    watch.lap('update');
    return norm;
  }

  /** This rank's part of a snapshot. What every rank holds comes from the first. */
  report(): PieceState[] {
    if (this.rank > 0) return this.#sliced ? this.pieces.slice(0, this.#firstTable) : [];
    const statistics = this.setup.program.signature.weights.flatMap(({ role, offset, size }, weight) =>
      role === 'state'
        ? [{ weight, start: 0, values: this.weights.subarray(offset, offset + size), optimizerState: [], extras: {} }]
        : [],
    );
    return [...this.pieces, ...statistics];
  }

  async dispose(): Promise<void> {
    this.batches.close();
    await this.runner.dispose();
  }
}

interface ReplicaParts {
  readonly plan: SlicePlan;
  readonly arena: Arena;
  readonly weights: Float32Array;
  readonly gradients: Float32Array;
  readonly batches: BatchReader;
  readonly runner: TrainingRunner;
}

/** An upper bound, in floats. Memory that is never touched costs nothing. */
function capacityFor({ setup, executorIds, weights, pieces: saved }: ReplicaStart, pieces: readonly Piece[]): number {
  const { signature } = setup.program;
  const [dense, tables, state] = (['dense', 'sparse', 'state'] as const).map((role) => sizeOfRole(signature, role));
  const owned = pieces.reduce((total, { start, end }) => total + end - start, 0);
  const peers = aggregationFor(setup.aggregation).stepsTogether ? executorIds.length - 1 : 0;
  const mailboxes = peers * (owned - tables + state);
  const packed = setup.wire === 'bfloat16' ? Math.ceil((dense + mailboxes) / 2) : 0;
  const sums = setup.microBatches > 1 ? dense + state : 0;
  const extras = saved.flatMap((piece) => Object.values(piece.extras)).reduce((total, { length }) => total + length, 0);
  const updater = updaterFloats(
    setup.optimizer,
    pieces.map(({ weight, start, end }) => {
      const { shape, role } = signature.weights[weight];
      return { length: end - start, shape, table: role === 'sparse' };
    }),
  );
  const arrays = 8 + 3 * executorIds.length + 2 * pieces.length;
  return 2 * weights.length + mailboxes + packed + sums + extras + updater + GAP * arrays;
}
