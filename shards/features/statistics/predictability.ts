/**
 * Scores how well a single column predicts the label, by leave-one-out. Each row is predicted from the other rows with
 * the same value or, if its number is unique, from the rows with the nearest value. No row sees its own label, so a
 * column does not score well merely by having many distinct values.
 */
import { addCount } from './counts.ts';

export interface PredictingColumn {
  readonly values: ArrayLike<number>;
  /** False for categories, where the distance between codes means nothing. */
  readonly isOrdered: boolean;
}

/** The rows of each distinct value, in ascending order. */
function groupsOf(values: ArrayLike<number>): number[][] {
  const groups: number[][] = [];
  const rows = Array.from(values, (_, row) => row).sort((a, b) => values[a] - values[b]);
  for (const [position, row] of rows.entries()) {
    if (position > 0 && values[row] === values[rows[position - 1]]) groups[groups.length - 1].push(row);
    else groups.push([row]);
  }
  return groups;
}

/** Pairs each group of rows with the rows that predict it: the group itself, the nearest group, or none. */
function withNeighbours({ values, isOrdered }: PredictingColumn): [rows: number[], neighbours: number[]][] {
  const groups = groupsOf(values);
  return groups.map((rows, index) => {
    if (rows.length > 1) return [rows, rows];
    const [below = [], above = []] = isOrdered ? [groups[index - 1], groups[index + 1]] : [];
    const gapTo = (other: number[]): number =>
      other.length > 0 ? Math.abs(values[other[0]] - values[rows[0]]) : Infinity;
    return [rows, gapTo(below) <= gapTo(above) ? below : above];
  });
}

function countClasses(rows: Iterable<number>, classes: ArrayLike<number>): Map<number, number> {
  const counts = new Map<number, number>();
  for (const row of rows) addCount(counts, classes[row], 1);
  return counts;
}

/** The mean recall over the classes, so that a rare class counts as much as a common one. */
export function balancedAccuracy(predictor: PredictingColumn, classes: Int32Array): number {
  const sizes = countClasses(classes.keys(), classes);
  const share = (label: number, rows: number): number => rows / (sizes.get(label) as number);
  let recalls = 0;
  for (const [rows, neighbours] of withNeighbours(predictor)) {
    const votes = countClasses(neighbours, classes);
    for (const [label, count] of countClasses(rows, classes)) {
      const own = share(label, (votes.get(label) ?? 0) - Number(neighbours === rows));
      const wins = own > 0 && [...votes].every(([other, cast]) => other === label || share(other, cast) < own);
      if (wins) recalls += share(label, count);
    }
  }
  return recalls / sizes.size;
}

/** Ranks, centred on 0. With raw values, a few huge labels would account for all the variance. */
export function centredRanks(values: ArrayLike<number>): Float64Array {
  const ranks = new Float64Array(values.length);
  let below = 0;
  for (const rows of groupsOf(values)) {
    for (const row of rows) ranks[row] = below + (rows.length - values.length) / 2;
    below += rows.length;
  }
  return ranks;
}

/** R² for a target whose mean is 0. */
export function explainedShare(predictor: PredictingColumn, target: Float64Array): number {
  let errors = 0;
  for (const [rows, neighbours] of withNeighbours(predictor)) {
    const sum = neighbours.reduce((total, row) => total + target[row], 0);
    for (const row of rows) {
      const predicted = neighbours === rows ? (sum - target[row]) / (rows.length - 1) : sum / (neighbours.length || 1);
      errors += (target[row] - predicted) ** 2;
    }
  }
  return 1 - errors / target.reduce((total, value) => total + value ** 2, 0);
}
