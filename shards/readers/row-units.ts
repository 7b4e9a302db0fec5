import { evenRanges, offsetsOf, overlaps } from '../core/partitioning.ts';

/** Rows that a file stores together: a Parquet row group, or an Arrow record batch. */
export interface RowGroup {
  readonly rows: number;
}

export interface UnitSlice<Stored extends RowGroup> {
  readonly unit: Stored;
  readonly from: number;
  readonly to: number;
}

/**
 * Deals rows, in order, to partitions of near-equal size. A unit is decoded whole by everyone who needs a part of it,
 * so a cut moves to the edge of a unit when that is near.
 */
export function dealUnits<Stored extends RowGroup>(units: readonly Stored[], count: number): UnitSlice<Stored>[][] {
  const offsets = offsetsOf(units.map(({ rows }) => rows));
  const total = offsets[units.length];
  let edge = 0;
  const cuts = evenRanges(total, count).map(([cut]) => {
    while (edge < units.length && Math.abs(offsets[edge + 1] - cut) <= Math.abs(offsets[edge] - cut)) edge++;
    return Math.abs(offsets[edge] - cut) < total / count / 4 ? offsets[edge] : cut;
  });
  return cuts.map((cut, index) =>
    overlaps(offsets, [cut, cuts[index + 1] ?? total])
      .filter(({ rows: [from, to] }) => to > from)
      .map(({ partition, rows: [from, to] }) => ({ unit: units[partition], from, to })),
  );
}
