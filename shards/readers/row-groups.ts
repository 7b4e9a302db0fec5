import { evenRanges, offsetsOf, overlaps } from '../core/partitioning.ts';

/** Rows that a file stores together: a Parquet row group, or an Arrow record batch. */
export interface RowGroup {
  readonly rows: number;
}

export interface GroupSlice<Stored extends RowGroup> {
  readonly group: Stored;
  readonly from: number;
  readonly to: number;
}

/**
 * Assigns rows, in order, to partitions of near-equal size. Every partition that needs part of a row group decodes all
 * of it, so a boundary moves to the edge of a group if one is near.
 */
export function assignRowGroups<Stored extends RowGroup>(
  groups: readonly Stored[],
  count: number,
): GroupSlice<Stored>[][] {
  const offsets = offsetsOf(groups.map(({ rows }) => rows));
  const total = offsets[groups.length];
  let edge = 0;
  const cuts = evenRanges(total, count).map(([cut]) => {
    while (edge < groups.length && Math.abs(offsets[edge + 1] - cut) <= Math.abs(offsets[edge] - cut)) edge++;
    return Math.abs(offsets[edge] - cut) < total / count / 4 ? offsets[edge] : cut;
  });
  return cuts.map((cut, index) =>
    overlaps(offsets, [cut, cuts[index + 1] ?? total])
      .filter(({ rows: [from, to] }) => to > from)
      .map(({ partition, rows: [from, to] }) => ({ group: groups[partition], from, to })),
  );
}
