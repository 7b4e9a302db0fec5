import type { Arena } from '../optim/arena.ts';
import { type Segment, Updater, updaterFloats } from '../optim/updater.ts';
import { vectorKernels } from '../optim/vectors.ts';
import type { Exchange } from './aggregation/exchange.ts';
import type { HeldPiece, Holdings } from './aggregation/holdings.ts';
import type { Team } from './aggregation/team.ts';
import type { Group } from './collectives.ts';
import { Extras } from './extras.ts';
import { mapState } from './flat.ts';
import type { PieceState, ReplicaStart } from './protocol.ts';
import type { Stopwatch } from './stopwatch.ts';

/** One object serves a whole block, so that a step makes none. */
export interface UpdateRequest {
  readonly group: Group;
  readonly watch: Stopwatch;
  iteration: number;
  rate: number;
  decay?: number;
  measureNorm: boolean;
}

export interface UpdateParts {
  readonly team: Team;
  readonly holdings: Holdings;
  readonly exchange: Exchange;
  readonly arena: Arena;
  readonly constrain?: () => Promise<void>;
}

/** Live views of a piece that this executor updates. */
export interface LivePiece extends PieceState {
  /** The rank whose slice it is. */
  readonly slice: number;
}

interface TableSegment {
  readonly updater: Updater;
  readonly segment: number;
  readonly table: number;
}

/** The second half of a step: from the collected gradients to the same new weights in every copy. */
export class WeightUpdate {
  readonly pieces: LivePiece[] = [];
  readonly extras: Extras;
  readonly #parts: UpdateParts;
  readonly #own: Updater;
  readonly #mirror: Updater | undefined;
  readonly #tables: TableSegment[] = [];
  /** The sums that `#own` took in this step. They count the mirrored slices already, so `#mirror` is given the same. */
  readonly #sums: Float64Array[] = [];
  #request!: UpdateRequest;

  readonly #applyOptions = {
    iteration: 0,
    rate: 0,
    measureNorm: false,
    sumAcross: async (values: Float64Array): Promise<Float64Array> => {
      const { group, watch } = this.#request;
      watch.lap('update');
      await this.#parts.exchange.sum(group, values);
      watch.lap('exchange');
      if (this.#mirror) this.#sums.push(values.slice());
      return values;
    },
  };

  /** The floats that one takes from its arena, and in how many arrays beside the optimizer's. */
  static demandOf({ setup, pieces: saved }: ReplicaStart, holdings: Holdings): { floats: number; arrays: number } {
    const extrasEach = Math.max(0, ...saved.map(({ extras }) => Object.keys(extras).length));
    const segments = [...holdings.own, ...holdings.mirrored].map(({ weight, start, end, table }) => ({
      length: end - start,
      shape: setup.program.signature.weights[weight].shape,
      table: table !== undefined,
      extras: Object.keys(savedPieceOf(saved, weight).extras).length,
    }));
    const extras = segments.reduce((total, segment) => total + segment.length * segment.extras, 0);
    return { floats: updaterFloats(setup.optimizer, segments) + extras, arrays: extrasEach * segments.length };
  }

  constructor(start: ReplicaStart, parts: UpdateParts) {
    const { own, mirrored } = parts.holdings;
    this.#parts = parts;
    this.#own = this.#updaterFor(own, start);
    this.#mirror = mirrored.length > 0 ? this.#updaterFor(mirrored, start) : undefined;
    this.extras = new Extras(this.pieces, vectorKernels(parts.arena));
  }

  /** After `exchange.collect`. Gives the gradient's norm, if it was measured. */
  async apply(request: UpdateRequest): Promise<number | undefined> {
    const { exchange, team, constrain } = this.#parts;
    const { group, watch, decay } = request;
    const options = this.#applyOptions;
    this.#request = request;
    options.iteration = request.iteration;
    options.rate = request.rate;
    options.measureNorm = request.measureNorm;

    this.#addTableRows();
    exchange.mergeState();
    const norm = await this.#own.apply(options);
    if (this.#mirror) await this.#mirror.apply({ ...options, sumAcross: this.#repeatSum });
    this.extras.run('afterUpdate', decay);
    if (team.size > 1) {
      watch.lap('update');
      const publishing = exchange.publish(group);
      if (publishing) await publishing;
      watch.lap('exchange');
    }
    if (constrain) {
      if (team.leads) await constrain();
      const waiting = exchange.meetNeighbours(group);
      if (waiting) await waiting;
    }
    this.extras.run('afterConstraints', decay);
    watch.lap('update');
    return norm;
  }

  readonly #repeatSum = async (): Promise<Float64Array> => this.#sums.shift() as Float64Array;

  #addTableRows(): void {
    const { exchange, team } = this.#parts;
    for (const { updater, segment, table } of this.#tables) {
      for (let rank = 0; rank < team.size; rank++) {
        const { ids, rows } = exchange.rowsOf(rank, table);
        updater.addRows(segment, ids, rows);
      }
    }
  }

  #updaterFor(held: readonly HeldPiece[], { setup, pieces: saved }: ReplicaStart): Updater {
    const { exchange, arena } = this.#parts;
    const { optimizer: spec, clipNorm, clipValue, program } = setup;
    const slots = program.signature.weights;
    const segments = held.map((piece): Segment => {
      const { weight, start, end, sliced, table } = piece;
      const { name, shape } = slots[weight];
      const source = table ? { table: true, firstRow: table.firstRow } : { gradients: exchange.gradientSources(piece) };
      return { name, weight, shape, values: exchange.weights.subarray(start, end), sliced, ...source };
    });
    const updater = new Updater({ spec, arena, segments, clipNorm, clipValue });
    for (const [segment, { weight, slice, table, ...bounds }] of held.entries()) {
      const { values } = segments[segment];
      const start = bounds.start - slots[weight].offset;
      const before = savedPieceOf(saved, weight);
      const from = start - before.start;
      const cut = mapState(before, (array) => array.subarray(from, from + values.length));
      const optimizerState = updater.state(segment);
      for (const [slot, array] of cut.optimizerState.entries()) optimizerState[slot].set(array);
      const { extras } = mapState({ optimizerState: [], extras: cut.extras }, (array) => copyInto(arena, array));
      this.pieces.push({ weight, slice, start, values, optimizerState, extras });
      if (table) this.#tables.push({ updater, segment, table: table.index });
    }
    return updater;
  }
}

function savedPieceOf(saved: ReplicaStart['pieces'], weight: number): ReplicaStart['pieces'][number] {
  return saved.find((piece) => piece.weight === weight) as ReplicaStart['pieces'][number];
}

function copyInto(arena: Arena, array: Float32Array): Float32Array {
  const copy = arena.floats(array.length);
  copy.set(array);
  return copy;
}
