/** Compares each value of a column with the one in the previous row, to detect row numbers. */
export interface Sequence {
  readonly count: number;
  readonly first: number;
  readonly last: number;
  /** The number of values that are exactly 1 more than the previous one. */
  readonly increments: number;
  /** The number of values that are at most the previous one. */
  readonly falls: number;
}

export function sequenceOf(values: ArrayLike<number>): Sequence {
  let [increments, falls] = [0, 0];
  for (let row = 1; row < values.length; row++) {
    if (values[row] - values[row - 1] === 1) increments++;
    else if (values[row] <= values[row - 1]) falls++;
  }
  return { count: values.length, first: values[0], last: values[values.length - 1], increments, falls };
}

export function joinSequences(before: Sequence, after: Sequence): Sequence {
  if (before.count === 0 || after.count === 0) return before.count === 0 ? after : before;
  const seam = sequenceOf([before.last, after.first]);
  return {
    count: before.count + after.count,
    first: before.first,
    last: after.last,
    increments: before.increments + seam.increments + after.increments,
    falls: before.falls + seam.falls + after.falls,
  };
}
