/** The general nest of loops, which computes any kernel without a product. */
import { costOf } from '../graph/fuse.ts';
import {
  accessesOf,
  type Expr,
  isLeaf,
  type Kernel,
  type Leaf,
  type Lookup,
  partsOfKernel,
  type Reducer,
} from '../graph/kernel.ts';
import { equal, fixedPart, isFixed, ONE } from '../graph/size.ts';
import { LINE_FLOATS } from '../graph/tiles.ts';
import { type Address, type Source, type Vector, words } from '../vector/language.ts';
import { LONGEST_PLAIN_SUM, sharedSpan, vectorAxisOf, wholeSpan, withFewestLoops } from './axes.ts';
import { type Frame, Position, type Span } from './position.ts';
import { Evaluator, operate, type Place } from './values.ts';

/** A turn of the innermost loop is written out until it has about this many instructions, or vectors. */
const TURN_COST = 48;
const MOST_VECTORS = 8;

const BAND_ROWS = 8;

const IDENTITIES: Readonly<Record<Reducer, Source>> = {
  add: 0,
  mul: 1,
  max: -Infinity,
  greatest: -Infinity,
  least: Infinity,
  addInt: words(0),
  mulInt: words(1),
  maxInt: words(-(2 ** 31)),
  minInt: words(2 ** 31 - 1),
};

class Nest {
  readonly #frame: Frame;
  readonly #kernel: Kernel;
  /** Past the last axis for a kernel that goes element by element. */
  readonly #vectorAxis: number;
  readonly #evaluator: Evaluator;
  readonly #reduced: readonly number[];
  readonly #kept: readonly number[];
  readonly #vectorsATurn: number;
  #dividedAxis: number | undefined;

  constructor(frame: Frame, kernel: Kernel, checks: Lookup[]) {
    const { shape, stores, reduced = [] } = kernel;
    this.#frame = frame;
    this.#kernel = kernel;
    this.#vectorAxis = vectorAxisOf(kernel, frame.code.lanes) ?? shape.length;
    this.#evaluator = new Evaluator(frame, this.#vectorAxis, checks);
    const others = [...shape.keys()].filter((axis) => axis !== this.#vectorAxis);
    this.#reduced = others.filter((axis) => reduced.includes(axis));
    this.#kept = others.filter((axis) => !reduced.includes(axis));
    const sums = Math.max(1, stores.filter(({ reducer }) => reducer).length) * (this.#isVectorReduced ? 2 : 1);
    const affordable = Math.min(MOST_VECTORS / sums, TURN_COST / (costOf(kernel) + stores.length));
    this.#vectorsATurn = 2 ** Math.floor(Math.log2(Math.max(1, affordable)));
  }

  get #isVectorReduced(): boolean {
    return this.#kernel.reduced?.includes(this.#vectorAxis) ?? false;
  }

  emit(isDivided: boolean): void {
    const frame = this.#frame;
    const { shape } = this.#kernel;
    const start = Position.start(frame, accessesOf(this.#kernel));
    const divisible = this.#isVectorReduced ? this.#kept : [...this.#kept, this.#vectorAxis];
    const isAmple = (axis: number): boolean =>
      shape[axis] % frame.placement.threads === 0 || shape[axis] >= 4 * frame.placement.threads;
    this.#dividedAxis = isDivided ? (divisible.find(isAmple) ?? divisible.find((axis) => shape[axis] > 1)) : undefined;
    if (isDivided && this.#dividedAxis === undefined)
      frame.code.unless(frame.thread, 'unequal', 0, () => this.#emitFrom(start));
    else this.#emitFrom(start);
  }

  #emitFrom(start: Position): void {
    if (this.#sumsWideRows) {
      this.#reduceInBands(start);
      return;
    }
    const across = this.#transposedAxis();
    this.#loops(
      this.#kept.filter((axis) => axis !== across),
      start,
      (position) => {
        if (across !== undefined) this.#transposing(position, across);
        else if (this.#isVectorReduced) this.#reduceLanes(position);
        else this.#vectors(position, (places) => this.#reduceBeside(places));
      },
    );
  }

  #spanOf(axis: number, unit = 1): Span {
    const length = this.#kernel.shape[axis] ?? 1;
    return axis === this.#dividedAxis ? sharedSpan(this.#frame, length, unit) : wholeSpan(this.#frame, length);
  }

  #loops([axis, ...inner]: readonly number[], position: Position, body: (position: Position) => void): void {
    if (axis === undefined) body(position);
    else position.each(axis, this.#spanOf(axis), (next) => this.#loops(inner, next, body));
  }

  /** Goes along the vector axis, and hands `body` a few vectors at a time. */
  #vectors(start: Position, body: (turn: Turn) => void, most = this.#vectorsATurn): void {
    const { lanes } = this.#frame.code;
    const sizes = [...new Set([most * lanes, lanes, 1])];
    start.inPieces(this.#vectorAxis, this.#spanOf(this.#vectorAxis, LINE_FLOATS), sizes, (position, size) =>
      body({
        position,
        placesFrom: (first) =>
          Array.from({ length: Math.ceil(size / lanes) }, (_, vector) => ({
            position: first.ahead(this.#vectorAxis, vector * lanes),
            lanes: Math.min(lanes, size - vector * lanes),
          })),
      }),
    );
  }

  /** The body of the innermost loop. `sums` has, for each place, one vector for each store that reduces. */
  #visit(places: readonly Place[], sums: readonly Vector[][], known?: Map<Expr, Source>): void {
    const { code } = this.#frame;
    const looked = new Map();
    for (const [index, place] of places.entries()) {
      const values = this.#evaluator.at(place, known, looked);
      // A kernel that reads what it writes must see the values from before this turn.
      if (this.#kernel.sequential) for (const { value } of this.#kernel.stores) values.read(value);
      let slot = 0;
      for (const store of this.#kernel.stores) {
        if (!store.reducer) {
          values.store(store);
          continue;
        }
        const isPartial = this.#isVectorReduced && place.lanes < code.lanes;
        const value = values.read(store.value);
        const term = isPartial
          ? code.apply('select', code.firstLanes(place.lanes), value, IDENTITIES[store.reducer])
          : value;
        this.#combine(store.reducer, sums[index][slot++], term);
      }
    }
  }

  get #reductions(): (Kernel['stores'][number] & { reducer: Reducer })[] {
    return this.#kernel.stores.flatMap(({ reducer, ...store }) => (reducer ? { ...store, reducer } : []));
  }

  #combine(reducer: Reducer, sum: Vector, term: Source): void {
    const { code } = this.#frame;
    if (reducer === 'greatest' || reducer === 'least') code.applyTo(sum, 'copy', operate(code, reducer, sum, term));
    else code.applyTo(sum, reducer, sum, term);
  }

  #freshSums(count: number): Vector[][] {
    const { code } = this.#frame;
    return Array.from({ length: count }, () =>
      this.#reductions.map(({ reducer }) => code.apply('copy', IDENTITIES[reducer])),
    );
  }

  /** Runs `body` inside the reduced loops, and gives the sums that it has added to. */
  #accumulate(count: number, start: Position, body: (position: Position, sums: Vector[][]) => void): Vector[][] {
    const reductions = this.#reductions;
    const totals = this.#freshSums(count);
    const [outer, ...inner] = this.#reduced;
    const innerLengths = [...inner, ...(this.#isVectorReduced ? [this.#vectorAxis] : [])].map(
      (axis) => this.#kernel.shape[axis],
    );
    const isLong = Math.abs(innerLengths.reduce((size, length) => size * length, 1)) >= LONGEST_PLAIN_SUM;
    if (outer === undefined || !isLong) this.#loops(this.#reduced, start, (position) => body(position, totals));
    else {
      this.#loops([outer], start, (middle) => {
        const sums = this.#freshSums(count);
        this.#loops(inner, middle, (position) => body(position, sums));
        for (const [index, vectors] of sums.entries()) {
          for (const [slot, sum] of vectors.entries())
            this.#combine(reductions[slot].reducer, totals[index][slot], sum);
        }
      });
    }
    return totals;
  }

  /** Each lane has a result of its own. */
  #reduceBeside({ position: start, placesFrom }: Turn): void {
    const places = placesFrom(start);
    const sums = this.#accumulate(places.length, start, (position, into) => this.#visit(placesFrom(position), into));
    for (const [index, { position, lanes }] of places.entries()) {
      for (const [slot, { access }] of this.#reductions.entries())
        this.#frame.code.store(position.addressOf(access), sums[index][slot], lanes);
    }
  }

  /** Whether a sum over many rows has more columns than one turn takes. Going down each would waste most of every cache line. */
  get #sumsWideRows(): boolean {
    const { shape } = this.#kernel;
    const isWide = shape[this.#vectorAxis] > this.#vectorsATurn * this.#frame.code.lanes;
    return isWide && !this.#isVectorReduced && this.#kept.length === 0 && this.#reduced.some((axis) => shape[axis] < 0);
  }

  /** Like `reduceBeside`, for a few rows at a time, with the results added up in memory. */
  #reduceInBands(start: Position): void {
    const { code } = this.#frame;
    const reductions = this.#reductions;
    const band = this.#reduced[this.#reduced.length - 1];
    const finish = (places: readonly Place[], result: (slot: number, index: number, to: Address) => Source): void => {
      for (const [index, { position, lanes }] of places.entries()) {
        for (const [slot, { access }] of reductions.entries()) {
          code.store(position.addressOf(access), result(slot, index, position.addressOf(access)), lanes);
        }
      }
    };
    this.#vectors(start, ({ position, placesFrom }) =>
      finish(placesFrom(position), (slot) => IDENTITIES[reductions[slot].reducer]),
    );
    this.#loops(this.#reduced.slice(0, -1), start, (outer) =>
      outer.inChunks(band, this.#spanOf(band).count, BAND_ROWS, (first, count) =>
        this.#vectors(first, ({ position, placesFrom }) => {
          const places = placesFrom(position);
          const sums = this.#freshSums(places.length);
          position.each(band, { from: 0, count }, (row) => this.#visit(placesFrom(row), sums));
          finish(places, (slot, index, to) =>
            operate(code, reductions[slot].reducer, code.load(to, places[index].lanes), sums[index][slot]),
          );
        }),
      ),
    );
  }

  /** The lanes go into one result. */
  #reduceLanes(start: Position): void {
    const { code } = this.#frame;
    const length = this.#kernel.shape[this.#vectorAxis];
    const count = length < 0 ? this.#vectorsATurn : Math.min(this.#vectorsATurn, Math.ceil(length / code.lanes));
    const sums = this.#accumulate(count, start, (outer, into) =>
      this.#vectors(outer, ({ position, placesFrom }) => this.#visit(placesFrom(position), into)),
    );
    for (const [slot, { access, reducer }] of this.#reductions.entries()) {
      const combine = (a: Vector, b: Vector): Vector => operate(code, reducer, a, b);
      const total = sums.map((vectors) => vectors[slot]).reduce(combine);
      code.store(
        start.addressOf(access),
        code.across(combine, total, length > 0 ? Math.min(length, code.lanes) : code.lanes),
        1,
      );
    }
  }

  #gathered(): Leaf[] {
    return partsOfKernel(this.#kernel).filter(
      (part): part is Leaf =>
        isLeaf(part) && part.access.buffer !== undefined && this.#evaluator.strideOf(part.access) > 1,
    );
  }

  /** An axis along which all that the vectors would have to gather lies side by side. */
  #transposedAxis(): number | undefined {
    const kernel = this.#kernel;
    const gathered = this.#gathered();
    if (kernel.reduced || gathered.length === 0 || partsOfKernel(kernel).some((part) => isLeaf(part) && part.lookup))
      return undefined;
    return this.#kept.find(
      (axis) =>
        gathered.every(({ access }) => equal(access.strides[axis], ONE)) &&
        accessesOf(kernel).every(({ strides }) => isFixed(strides[axis])) &&
        !kernel.stores.some(({ lookup }) => lookup),
    );
  }

  /** Takes four steps along `across` at once, with short loads that are then transposed in registers. */
  #transposing(start: Position, across: number): void {
    const { code } = this.#frame;
    const gathered = this.#gathered();
    const fourVectors = (position: Position, { access }: Leaf): Vector[] => {
      const [a, b, c, d] = [0, 1, 2, 3].map((lane) =>
        code.loadQuads(
          Array.from({ length: code.lanes / 4 }, (_, quad) =>
            position.ahead(this.#vectorAxis, 4 * quad + lane).addressOf(access),
          ),
        ),
      );
      return (['zipLow', 'zipHigh'] as const).flatMap((half) => {
        const pairs = [code.apply(half, a, b), code.apply(half, c, d)];
        return [code.apply('zipPairsLow', ...pairs), code.apply('zipPairsHigh', ...pairs)];
      });
    };
    const block = (places: readonly Place[], steps: number): void => {
      for (let step = 0; step < steps; step += 4) {
        for (const { position, lanes } of places) {
          const from = position.ahead(across, step);
          const count = Math.min(4, steps - step);
          const loaded =
            lanes === code.lanes && count === 4 ? gathered.map((leaf) => fourVectors(from, leaf)) : undefined;
          for (let next = 0; next < count; next++) {
            const known = new Map<Expr, Source>(loaded?.map((vectors, index) => [gathered[index], vectors[next]]));
            this.#visit([{ position: from.ahead(across, next), lanes }], [], known);
          }
        }
      }
    };
    const isCopy = costOf(this.#kernel) < 4;
    const sizes = isCopy ? [LINE_FLOATS, 4, 1] : [4, 1];
    const most = isCopy ? LINE_FLOATS / code.lanes : 1;
    const pieces = (first: Position, body: (position: Position, steps: number) => void): void =>
      first.inPieces(across, this.#spanOf(across, LINE_FLOATS), sizes, body);
    // The inner loop goes straight through the side whose lines lie farther apart.
    if (fixedPart(this.#kernel.stores[0].access.strides[across]) < this.#evaluator.strideOf(gathered[0].access)) {
      this.#vectors(
        start,
        ({ position, placesFrom }) => pieces(position, (inner, steps) => block(placesFrom(inner), steps)),
        most,
      );
    } else {
      pieces(start, (outer, steps) =>
        this.#vectors(outer, ({ position, placesFrom }) => block(placesFrom(position), steps), most),
      );
    }
  }
}

/** One turn along the vector axis: where it starts, and its vectors from there or from a place on other axes. */
interface Turn {
  readonly position: Position;
  placesFrom(first: Position): Place[];
}

export function emitNest(frame: Frame, kernel: Kernel, isDivided: boolean, checks: Lookup[]): void {
  new Nest(frame, withFewestLoops(kernel), checks).emit(isDivided);
}
