/** The loops of a kernel without a product: which axis is vectorised, and which is divided among the threads. */

import { CACHE_LINE_FLOATS } from '../../../platform/cache-line.ts';
import { kernelCost } from '../graph/fuse.ts';
import { type Indirection, isOrdered, type Kernel, partsOfKernel, readsByLookup } from '../graph/kernel.ts';
import { vectorWidths } from '../graph/tiles.ts';
import { FUNCTIONS } from '../vector/functions.ts';
import { sharedSpan, vectorAxisOf, wholeSpan } from './axes.ts';
import type { AxisRange, Frame, Position } from './position.ts';
import { Evaluator, type LaneRange } from './values.ts';

/** The innermost loop is unrolled up to about this many instructions, or this many vectors. */
const UNROLL_BUDGET = 48;
const MAX_VECTORS = 8;

/** One iteration along the vector axis. `placesFrom` lists its vectors, at `position` or further along other axes. */
export interface VectorIteration {
  readonly position: Position;
  placesFrom(first: Position): LaneRange[];
}

export class Loops {
  readonly frame: Frame;
  readonly kernel: Kernel;
  /** One past the last axis if the kernel is not vectorised. */
  readonly vectorAxis: number;
  readonly evaluator: Evaluator;
  readonly reduced: readonly number[];
  readonly kept: readonly number[];
  readonly unrolledVectors: number;
  /** Whether the kernel computes functions such as `exp`, in which each instruction waits for the one before. */
  readonly hasLongChains: boolean;
  readonly dividedAxis: number | undefined;

  constructor(frame: Frame, kernel: Kernel, isDivided: boolean, checks: Indirection[]) {
    const { shape, stores, reduced = [] } = kernel;
    this.frame = frame;
    this.kernel = kernel;
    this.vectorAxis = vectorAxisOf(kernel, frame.code.lanes) ?? shape.length;
    this.evaluator = new Evaluator(frame, this.vectorAxis, checks);
    const others = [...shape.keys()].filter((axis) => axis !== this.vectorAxis);
    this.reduced = others.filter((axis) => reduced.includes(axis));
    this.kept = others.filter((axis) => !reduced.includes(axis));
    const sums = Math.max(1, stores.filter(({ reducer }) => reducer).length) * (this.isVectorReduced ? 2 : 1);
    const affordable = Math.min(MAX_VECTORS / sums, UNROLL_BUDGET / (kernelCost(kernel) + stores.length));
    const isPlain = !isOrdered(kernel) && !readsByLookup(kernel);
    this.hasLongChains = isPlain && partsOfKernel(kernel).some(({ op }) => op in FUNCTIONS);
    this.unrolledVectors = 2 ** Math.floor(Math.log2(Math.max(this.hasLongChains ? 2 : 1, affordable)));
    const { threads } = frame.placement;
    const divisible = this.isVectorReduced ? this.kept : [...this.kept, this.vectorAxis];
    const isAmple = (axis: number): boolean => shape[axis] % threads === 0 || shape[axis] >= 4 * threads;
    this.dividedAxis = isDivided ? (divisible.find(isAmple) ?? divisible.find((axis) => shape[axis] > 1)) : undefined;
  }

  get isVectorReduced(): boolean {
    return this.kernel.reduced?.includes(this.vectorAxis) ?? false;
  }

  spanOf(axis: number, unit = 1): AxisRange {
    const length = this.kernel.shape[axis] ?? 1;
    return axis === this.dividedAxis ? sharedSpan(this.frame, length, unit) : wholeSpan(this.frame, length);
  }

  along([axis, ...inner]: readonly number[], position: Position, body: (position: Position) => void): void {
    if (axis === undefined) body(position);
    else position.each(axis, this.spanOf(axis), (next) => this.along(inner, next, body));
  }

  /** Loops along the vector axis, and passes `body` a few vectors at a time. */
  vectors(start: Position, body: (iteration: VectorIteration) => void, most = this.unrolledVectors): void {
    const { lanes } = this.frame.code;
    const sizes = [...new Set([most * lanes, lanes, 1])];
    start.inPieces(this.vectorAxis, this.spanOf(this.vectorAxis, CACHE_LINE_FLOATS), sizes, (position, size) =>
      body({
        position,
        placesFrom: (first) =>
          vectorWidths(this.frame.code, size).map((width, vector) => ({
            position: first.ahead(this.vectorAxis, vector * lanes),
            lanes: width,
          })),
      }),
    );
  }
}
