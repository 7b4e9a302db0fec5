/** Chooses the loops of a kernel: as few and as long as its accesses allow. */
import {
  type Access,
  accessesOf,
  isLeaf,
  type Kernel,
  partsOfKernel,
  subexpressionsOf,
  withAccesses,
} from '../graph/kernel.ts';
import { equal, fixedPart, isFixed, ONE, timesLength, ZERO } from '../graph/size.ts';
import { shareOf } from '../system/threads.ts';
import type { AxisRange, Frame } from './position.ts';

/** Longer sums are added up in two levels, which limits rounding error. */
export const LONGEST_PLAIN_SUM = 256;
/** The cost of a gather, or of a reduction across lanes, in plain instructions. */
const SLOW = 8;

/** Whether one loop can cover both `axis` and the one after it. */
export function canJoin(accesses: readonly Access[], lengths: readonly number[], axis: number): boolean {
  if (lengths[axis] < 0 && lengths[axis + 1] < 0) return false;
  if (lengths[axis] === 1 || lengths[axis + 1] === 1) return true;
  return accesses.every(({ strides }) =>
    equal(strides[axis] ?? ZERO, timesLength(strides[axis + 1] ?? ZERO, lengths[axis + 1])),
  );
}

/** Merges `axis` with the next. Axes are numbered through the kernel's shape and then its product's depth. */
export function joinAxes(kernel: Kernel, axis: number): Kernel {
  const rank = kernel.shape.length;
  const lengths = [...kernel.shape, ...(kernel.product?.depth ?? [])];
  const dropped = lengths[axis + 1] === 1 ? axis + 1 : axis;
  const joined = lengths.toSpliced(axis, 2, lengths[axis] * lengths[axis + 1]);
  const moved = withAccesses(kernel, (access) => ({ ...access, strides: access.strides.toSpliced(dropped, 1) }));
  const newRank = axis < rank ? rank - 1 : rank;
  return {
    ...moved,
    shape: joined.slice(0, newRank),
    reduced: kernel.reduced?.filter((other) => other !== dropped).map((other) => (other > dropped ? other - 1 : other)),
    product: moved.product && { ...moved.product, depth: joined.slice(newRank) },
  };
}

export function withFewestLoops(original: Kernel): Kernel {
  let kernel = original;
  for (let axis = kernel.shape.length - 2; axis >= 0; axis--) {
    const { shape, reduced = [] } = kernel;
    const [isOuterReduced, isInnerReduced] = [axis, axis + 1].map((place) => reduced.includes(place));
    const isAlike = isOuterReduced === isInnerReduced && !(isInnerReduced && shape[axis + 1] >= LONGEST_PLAIN_SUM);
    const isTrivial = shape[axis] === 1 || shape[axis + 1] === 1;
    if ((isTrivial || isAlike) && canJoin(accessesOf(kernel), shape, axis)) kernel = joinAxes(kernel, axis);
  }
  return kernel;
}

/** The axis along which the kernel is cheapest to vectorise, or undefined if scalar code is needed or cheaper. */
export function vectorAxisOf(kernel: Kernel, lanes: number): number | undefined {
  if (kernel.sequential) return undefined;
  const parts = partsOfKernel(kernel);
  const loads = parts.filter(isLeaf);
  const indices = [
    ...subexpressionsOf([...loads, ...kernel.stores].flatMap(({ lookup }) => lookup?.index ?? [])),
  ].filter(isLeaf);
  const costAlong = (axis: number): number => {
    const isReduced = kernel.reduced?.includes(axis) ?? false;
    const isPossible =
      kernel.stores.every(({ access, reducer }) => (reducer && isReduced) || equal(access.strides[axis], ONE)) &&
      loads.every(
        ({ access }) => isFixed(access.strides[axis]) && Math.abs(fixedPart(access.strides[axis])) < 2 ** 24,
      ) &&
      indices.every(({ access }) => access.strides[axis].length === 0);
    const length = kernel.shape[axis] < 0 ? lanes * lanes : kernel.shape[axis];
    const gathers = loads.filter(
      ({ access }) => access.buffer && ![0, 1].includes(fixedPart(access.strides[axis])),
    ).length;
    const cost = Math.ceil(length / lanes) * (parts.length + SLOW * gathers) + (isReduced ? SLOW : 0);
    return isPossible ? cost / length : Infinity;
  };
  const costs = kernel.shape.map((_, axis) => costAlong(axis));
  const least = Math.min(...costs);
  // Scalar code also costs a store and a loop iteration for each element.
  return least <= parts.length + 2 ? costs.lastIndexOf(least) : undefined;
}

export function wholeSpan(frame: Frame, length: number): AxisRange {
  return { from: 0, count: length < 0 ? frame.iterationsOf(length) : length };
}

/** The running thread's share of an axis, cut at multiples of `unit`. */
export function sharedSpan({ code }: Frame, length: number, unit: number): AxisRange {
  const [from, to] = shareOf(code, Math.ceil(length / unit)).map((units) =>
    code.scalar('min', code.scalar('mul', units, unit), length),
  );
  return { from, count: code.scalar('sub', to, from) };
}
