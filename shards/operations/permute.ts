/** Shuffles columns independently of the rest of their rows, for permutation importance. */
import { pickColumns, withColumns } from '../arrow/table.ts';
import { numberData } from '../arrow/tensor.ts';
import { unusedName } from '../core/columns.ts';
import { Lineage } from '../core/lineage.ts';
import { offsetsOf } from '../core/partitioning.ts';
import { permutation } from '../core/random.ts';
import { builder } from '../core/remote.ts';
import { inSteps } from '../core/temporaries.ts';
import { project } from './columns.ts';
import { zip } from './layout.ts';
import { restoreOrder } from './relational/sort.ts';

export const drawPositions = builder<{ name: string; seed: number; first: number; rows: number }>(
  'drawPositions',
  ([table], { name, seed, first, rows }) => {
    const placeOf = permutation(seed, rows);
    return withColumns(table, [
      [name, numberData(new Float64Array(table.numRows).map((_, row) => placeOf(first + row)))],
    ]);
  },
);

export const replaceColumn = builder<string>('replaceColumn', ([table, other], column) =>
  withColumns(table, pickColumns(other, [column])),
);

/**
 * Returns `columns` shuffled over all rows, with the source's partition sizes. Partitioning does not affect the order.
 */
export function shuffledColumns(source: Lineage, columns: readonly string[], seed: number): Promise<Lineage> {
  const { driver, rows, sizes } = source;
  const name = unusedName(source.schema, 'place');
  const offsets = offsetsOf(sizes);
  return inSteps([source], async (temporary) => {
    const chosen = await temporary(project(source, columns));
    const placed = await temporary(
      chosen.derive(drawPositions.on(driver, (p) => ({ name, seed, first: offsets[p], rows }))),
    );
    const shuffled = await temporary(restoreOrder(placed, [name], sizes.length));
    // A sort chooses its own partitions, and a zip keeps those of its left side.
    return zip(await temporary(project(placed, [name])), shuffled);
  });
}

/** Replaces one column of `source` with that of `other`, which has the same partition sizes. Nothing is copied. */
export function withColumnOf(source: Lineage, other: Lineage, column: string): Promise<Lineage> {
  return Lineage.build(source.driver, {
    partitions: source.sizes.length,
    parents: [source, other],
    build: replaceColumn.on(source.driver, () => column),
  });
}
