/** A layout says which slot, id or class each position along an axis corresponds to. */

/** A set whose order depends on the data: an input's slots, the ids of a column, or the classes. */
export interface Domain {
  readonly size: number;
  /** For an input: the domain of the ids that each slot holds, if it holds any. */
  readonly idsAt?: (slot: number) => Domain | undefined;
}

/** `count` members of a domain, starting at `from`, with `repeat` positions each. Filler has no domain. */
export interface Run {
  readonly domain?: Domain;
  readonly from: number;
  readonly count: number;
  readonly repeat: number;
}

export type AxisLayout = readonly Run[];

export const lengthOfRun = ({ count, repeat }: Run): number => count * repeat;
export const fillerRun = (count: number): Run => ({ from: 0, count, repeat: 1 });
export const wholeRun = (domain: Domain): Run => ({ domain, from: 0, count: domain.size, repeat: 1 });

/** Merges consecutive runs where possible, so that equal layouts have equal runs. */
export function mergedRuns(runs: AxisLayout): AxisLayout {
  const result: Run[] = [];
  for (const each of runs.filter(({ count }) => count > 0)) {
    const run = each.domain ? each : fillerRun(lengthOfRun(each));
    const last = result.at(-1);
    const continues =
      last &&
      last.domain === run.domain &&
      last.repeat === run.repeat &&
      (!run.domain || last.from + last.count === run.from);
    if (continues) result[result.length - 1] = { ...last, count: last.count + run.count };
    else result.push(run);
  }
  return result;
}

export function sameLayout(a: AxisLayout, b: AxisLayout): boolean {
  const keys = ['domain', 'from', 'count', 'repeat'] as const;
  return a.length === b.length && a.every((run, index) => keys.every((key) => run[key] === b[index][key]));
}
