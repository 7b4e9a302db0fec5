/** Replaces gathers with short contiguous loads that are transposed in registers. */

import { CACHE_LINE_FLOATS } from '../../../platform/cache-line.ts';
import { kernelCost } from '../graph/fuse.ts';
import { accessesOf, type Expr, isLeaf, type Leaf, partsOfKernel, readsByLookup } from '../graph/kernel.ts';
import { equal, fixedPart, isFixed, ONE } from '../graph/size.ts';
import type { Source, Vector } from '../vector/language.ts';
import type { Loops } from './loops.ts';
import type { Position } from './position.ts';
import { visit } from './reducing.ts';
import type { LaneRange } from './values.ts';

function gatheredLoads(loops: Loops): Leaf[] {
  return partsOfKernel(loops.kernel).filter(
    (part): part is Leaf =>
      isLeaf(part) && part.access.buffer !== undefined && loops.evaluator.strideOf(part.access) > 1,
  );
}

/** An axis along which every gathered operand is contiguous. */
export function transposedAxisOf(loops: Loops): number | undefined {
  const kernel = loops.kernel;
  const gathered = gatheredLoads(loops);
  if (kernel.reduced || gathered.length === 0 || readsByLookup(kernel)) return undefined;
  return loops.kept.find(
    (axis) =>
      gathered.every(({ access }) => equal(access.strides[axis], ONE)) &&
      accessesOf(kernel).every(({ strides }) => isFixed(strides[axis])) &&
      !kernel.stores.some(({ lookup }) => lookup),
  );
}

/** Takes four steps along `across` at once, with short loads that are then transposed in registers. */
export function transposing(loops: Loops, start: Position, across: number): void {
  const { code } = loops.frame;
  const gathered = gatheredLoads(loops);
  const fourVectors = (position: Position, { access }: Leaf): Vector[] => {
    const [a, b, c, d] = [0, 1, 2, 3].map((lane) =>
      code.loadQuads(
        Array.from({ length: code.lanes / 4 }, (_, quad) =>
          position.ahead(loops.vectorAxis, 4 * quad + lane).addressOf(access),
        ),
      ),
    );
    return (['zipLow', 'zipHigh'] as const).flatMap((half) => {
      const pairs = [code.apply(half, a, b), code.apply(half, c, d)];
      return [code.apply('zipPairsLow', ...pairs), code.apply('zipPairsHigh', ...pairs)];
    });
  };
  const emitSteps = (places: readonly LaneRange[], steps: number): void => {
    for (let step = 0; step < steps; step += 4) {
      for (const { position, lanes } of places) {
        const from = position.ahead(across, step);
        const count = Math.min(4, steps - step);
        const loaded =
          lanes === code.lanes && count === 4 ? gathered.map((leaf) => fourVectors(from, leaf)) : undefined;
        for (let next = 0; next < count; next++) {
          const known = new Map<Expr, Source>(loaded?.map((vectors, index) => [gathered[index], vectors[next]]));
          visit(loops, [{ position: from.ahead(across, next), lanes }], [], known);
        }
      }
    }
  };
  const isCopy = kernelCost(loops.kernel) < 4;
  const sizes = isCopy ? [CACHE_LINE_FLOATS, 4, 1] : [4, 1];
  const most = isCopy ? CACHE_LINE_FLOATS / code.lanes : 1;
  const pieces = (first: Position, body: (position: Position, steps: number) => void): void =>
    first.inPieces(across, loops.spanOf(across, CACHE_LINE_FLOATS), sizes, body);
  // The inner loop runs contiguously through the source or the target, whichever has the larger stride.
  if (fixedPart(loops.kernel.stores[0].access.strides[across]) < loops.evaluator.strideOf(gathered[0].access)) {
    loops.vectors(
      start,
      ({ position, placesFrom }) => pieces(position, (inner, steps) => emitSteps(placesFrom(inner), steps)),
      most,
    );
  } else {
    pieces(start, (outer, steps) =>
      loops.vectors(outer, ({ position, placesFrom }) => emitSteps(placesFrom(position), steps), most),
    );
  }
}
