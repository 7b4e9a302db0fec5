/** The memory under a view whose elements repeat or overlap, so that a copy of it takes each element only once. */
import { fixedPart, isFixed, type Size, sizeFrom, valueAt } from '../graph/size.ts';
import { type View, type ViewAxis, withLeaves } from '../graph/tensor.ts';

export interface Footprint {
  /** With the axis of the shortest stride last. */
  readonly view: View;
  /** `restride` makes the original of `view`, or of a copy of it, with these. */
  readonly axes: readonly ViewAxis[];
}

/** One axis of the footprint, and the original's axes that move along it. */
interface Run {
  stride: Size;
  length: number;
  readonly members: number[];
}

/** Only to put strides in order: one that grows with the rows is longer than any that it could lie within. */
const MANY_ROWS = 2 ** 20;

const commonDivisor = (a: number, b: number): number => (b === 0 ? a : commonDivisor(b, a % b));

/** The axis `apart` stays one of its own, even if it repeats or overlaps. */
export function footprintOf(original: View, apart: number): Footprint {
  const { shape } = original;
  const { strides } = original.expr.access;
  const distance = (axis: number): number => Math.abs(valueAt(strides[axis], MANY_ROWS));
  const canMerge = (axis: number): boolean =>
    axis !== apart && shape[axis] > 0 && isFixed(strides[axis]) && fixedPart(strides[axis]) > 0;
  const moving = [...shape.keys()]
    .filter((axis) => axis === apart || (shape[axis] !== 1 && strides[axis].length > 0))
    .sort((a, b) => distance(a) - distance(b));

  const runs: Run[] = [];
  for (const axis of moving) {
    const run = canMerge(axis) ? runs.findLast(({ members }) => canMerge(members[0])) : undefined;
    const reach = run ? fixedPart(run.stride) * (run.length - 1) : 0;
    if (run && distance(axis) <= reach) {
      const unit = commonDivisor(fixedPart(run.stride), distance(axis));
      run.stride = sizeFrom(unit);
      run.length = 1 + (reach + distance(axis) * (shape[axis] - 1)) / unit;
      run.members.push(axis);
    } else runs.push({ stride: strides[axis], length: shape[axis], members: [axis] });
  }
  runs.reverse();

  const axes = shape.map((length, axis): ViewAxis => {
    const along = runs.findIndex(({ members }) => members.includes(axis));
    if (along < 0) return { length };
    return { length, along, step: canMerge(axis) ? distance(axis) / fixedPart(runs[along].stride) : 1 };
  });
  const view = withLeaves(
    original,
    runs.map(({ length }) => length),
    (access) => ({ ...access, strides: runs.map(({ stride }) => stride) }),
  );
  return { view, axes };
}
