import { elementCount } from '../../../plan/shapes.ts';
import { type Expr, IDENTITIES, type Kernel, type Reducer } from '../graph/kernel.ts';
import { type Address, type Source, type Vector, words } from '../vector/language.ts';
import { LONGEST_PLAIN_SUM } from './axes.ts';
import type { Loops, VectorIteration } from './loops.ts';
import type { Position } from './position.ts';
import { type LaneRange, operate } from './values.ts';

const BAND_ROWS = 8;

const identityOf = (reducer: Reducer): Source => words(IDENTITIES[reducer]);

function reductionsOf(loops: Loops): (Kernel['stores'][number] & { reducer: Reducer })[] {
  return loops.kernel.stores.flatMap(({ reducer, ...store }) => (reducer ? { ...store, reducer } : []));
}

function combine(loops: Loops, reducer: Reducer, sum: Vector, term: Source): void {
  const { code } = loops.frame;
  if (reducer === 'greatest' || reducer === 'least') code.applyTo(sum, 'copy', operate(code, reducer, sum, term));
  else code.applyTo(sum, reducer, sum, term);
}

function freshSums(loops: Loops, count: number): Vector[][] {
  const { code } = loops.frame;
  return Array.from({ length: count }, () =>
    reductionsOf(loops).map(({ reducer }) => code.apply('copy', identityOf(reducer))),
  );
}

/** The body of the innermost loop. `sums` has, for each of `places`, one vector for each store that reduces. */
export function visit(
  loops: Loops,
  places: readonly LaneRange[],
  sums: readonly Vector[][],
  known?: Map<Expr, Source>,
): void {
  const { code } = loops.frame;
  const looked = new Map();
  const bodies = places.map((place, index) => (): void => {
    const values = loops.evaluator.at(place, known, looked);
    // A kernel that reads what it writes must see the values from before this iteration.
    if (loops.kernel.sequential) for (const { value } of loops.kernel.stores) values.read(value);
    let slot = 0;
    for (const store of loops.kernel.stores) {
      if (!store.reducer) {
        values.store(store);
        continue;
      }
      const isPartial = loops.isVectorReduced && place.lanes < code.lanes;
      const value = values.read(store.value);
      const term = isPartial
        ? code.apply('select', code.firstLanes(place.lanes), value, identityOf(store.reducer))
        : value;
      combine(loops, store.reducer, sums[index][slot++], term);
    }
  });
  if (loops.hasLongChains) code.interleave(bodies);
  else for (const body of bodies) body();
}

/** Runs `body` inside the reduced loops, and returns the sums that it has added to. */
function accumulate(
  loops: Loops,
  count: number,
  start: Position,
  body: (position: Position, sums: Vector[][]) => void,
): Vector[][] {
  const reductions = reductionsOf(loops);
  const totals = freshSums(loops, count);
  const [outer, ...inner] = loops.reduced;
  const innerLengths = [...inner, ...(loops.isVectorReduced ? [loops.vectorAxis] : [])].map(
    (axis) => loops.kernel.shape[axis],
  );
  const isLong = Math.abs(elementCount(innerLengths)) >= LONGEST_PLAIN_SUM;
  if (outer === undefined || !isLong) loops.along(loops.reduced, start, (position) => body(position, totals));
  else {
    loops.along([outer], start, (middle) => {
      const sums = freshSums(loops, count);
      loops.along(inner, middle, (position) => body(position, sums));
      for (const [index, vectors] of sums.entries()) {
        for (const [slot, sum] of vectors.entries()) combine(loops, reductions[slot].reducer, totals[index][slot], sum);
      }
    });
  }
  return totals;
}

/** A reduction along other axes than the vector's, in which each lane has its own result. */
export function reduceBeside(loops: Loops, { position: start, placesFrom }: VectorIteration): void {
  const places = placesFrom(start);
  const sums = accumulate(loops, places.length, start, (position, into) => visit(loops, placesFrom(position), into));
  for (const [index, { position, lanes }] of places.entries()) {
    for (const [slot, { access }] of reductionsOf(loops).entries())
      loops.frame.code.store(position.addressOf(access), sums[index][slot], lanes);
  }
}

/** Whether a sum over rows is wider than one iteration, so that going down the columns would waste cache lines. */
export function sumsWideRows(loops: Loops): boolean {
  const { shape } = loops.kernel;
  const isWide = shape[loops.vectorAxis] > loops.unrolledVectors * loops.frame.code.lanes;
  return isWide && !loops.isVectorReduced && loops.kept.length === 0 && loops.reduced.some((axis) => shape[axis] < 0);
}

/** Like `reduceBeside`, for a few rows at a time, with the results added up in memory. */
export function reduceInBands(loops: Loops, start: Position): void {
  const { code } = loops.frame;
  const reductions = reductionsOf(loops);
  const band = loops.reduced[loops.reduced.length - 1];
  const finish = (places: readonly LaneRange[], result: (slot: number, index: number, to: Address) => Source): void => {
    for (const [index, { position, lanes }] of places.entries()) {
      for (const [slot, { access }] of reductions.entries()) {
        code.store(position.addressOf(access), result(slot, index, position.addressOf(access)), lanes);
      }
    }
  };
  loops.vectors(start, ({ position, placesFrom }) =>
    finish(placesFrom(position), (slot) => identityOf(reductions[slot].reducer)),
  );
  loops.along(loops.reduced.slice(0, -1), start, (outer) =>
    outer.inChunks(band, loops.spanOf(band).count, BAND_ROWS, (first, count) =>
      loops.vectors(first, ({ position, placesFrom }) => {
        const places = placesFrom(position);
        const sums = freshSums(loops, places.length);
        position.each(band, { from: 0, count }, (row) => visit(loops, placesFrom(row), sums));
        finish(places, (slot, index, to) =>
          operate(code, reductions[slot].reducer, code.load(to, places[index].lanes), sums[index][slot]),
        );
      }),
    ),
  );
}

/** A reduction along the vector's axis, in which the lanes are combined into one result. */
export function reduceLanes(loops: Loops, start: Position): void {
  const { code } = loops.frame;
  const length = loops.kernel.shape[loops.vectorAxis];
  const count = length < 0 ? loops.unrolledVectors : Math.min(loops.unrolledVectors, Math.ceil(length / code.lanes));
  const sums = accumulate(loops, count, start, (outer, into) =>
    loops.vectors(outer, ({ position, placesFrom }) => visit(loops, placesFrom(position), into)),
  );
  for (const [slot, { access, reducer }] of reductionsOf(loops).entries()) {
    const combine = (a: Vector, b: Vector): Vector => operate(code, reducer, a, b);
    const total = sums.map((vectors) => vectors[slot]).reduce(combine);
    const lanes = length > 0 ? Math.min(length, code.lanes) : code.lanes;
    code.store(start.addressOf(access), code.across(combine, total, lanes), 1);
  }
}
