import type { Arena } from '../optim/arena.ts';
import { RowGradient } from '../optim/row-gradient.ts';
import { type Segment, Updater } from '../optim/updater.ts';
import { vectorKernels } from '../optim/vectors.ts';
import type { Exchange } from './aggregation/exchange.ts';
import type { Holdings } from './aggregation/holdings.ts';
import type { Team } from './aggregation/team.ts';
import type { Group } from './collectives.ts';
import { Extras } from './extras.ts';
import type { LivePiece } from './layout.ts';
import type { TrainingSetup } from './protocol.ts';
import type { Stopwatch } from './stopwatch.ts';

/** Reused for a whole block, so that a step allocates no request. */
export interface UpdateRequest {
  readonly group: Group;
  readonly watch: Stopwatch;
  iteration: number;
  rate: number;
  decay?: number;
  measureNorm: boolean;
}

interface UpdateParts {
  readonly team: Team;
  readonly own: readonly LivePiece[];
  readonly mirrored: readonly LivePiece[];
  readonly exchange: Exchange;
  readonly arena: Arena;
  readonly constrain?: () => Promise<void>;
}

interface TableSegment {
  readonly updater: Updater;
  readonly segment: number;
  readonly table: number;
}

/** The second half of a step: from the collected gradients to the same new weights in every copy. */
export class WeightUpdate {
  readonly extras: Extras;
  readonly #parts: UpdateParts;
  readonly #own: Updater;
  readonly #mirror: Updater | undefined;
  readonly #tables: TableSegment[] = [];
  /** The sums across ranks that `#own` took in this step. They cover the mirrored slices, so `#mirror` reuses them. */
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

  /** The most floats that an instance allocates from its arena for table gradients. A step touches only its rows. */
  static demandOf({ program }: TrainingSetup, { own, mirrored }: Holdings): { floats: number; arrays: number } {
    const tables = [...own, ...mirrored].filter(({ table }) => table);
    const { weights } = program.signature;
    const floats = tables.map(({ weight, start, end }) => RowGradient.floatsFor(end - start, weights[weight].shape));
    return { floats: floats.reduce((total, each) => total + each, 0), arrays: 0 };
  }

  constructor(setup: TrainingSetup, parts: UpdateParts) {
    const { own, mirrored } = parts;
    this.#parts = parts;
    this.#own = this.#updaterFor(own, setup);
    this.#mirror = mirrored.length > 0 ? this.#updaterFor(mirrored, setup) : undefined;
    this.extras = new Extras([...own, ...mirrored], vectorKernels(parts.arena));
  }

  /** Call after `exchange.collect`. Returns the gradient's norm, if it was measured. */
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
      const waiting = exchange.waitForNeighbours(group);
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

  #updaterFor(pieces: readonly LivePiece[], setup: TrainingSetup): Updater {
    const { exchange, arena } = this.#parts;
    const { optimizer: spec, clipNorm, clipValue, program } = setup;
    const segments = pieces.map((piece): Segment => {
      const { weight, values, optimizerState: state, sliced, table } = piece;
      const { name, shape } = program.signature.weights[weight];
      const source = table ? { table: true, firstRow: table.firstRow } : { gradients: exchange.gradientSources(piece) };
      return { name, weight, shape, values, state, sliced, ...source };
    });
    const updater = new Updater({ spec, arena, segments, clipNorm, clipValue });
    for (const [segment, { table }] of pieces.entries()) {
      if (table) this.#tables.push({ updater, segment, table: table.index });
    }
    return updater;
  }
}
