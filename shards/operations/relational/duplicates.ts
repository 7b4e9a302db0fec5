import { concatTables } from '../../arrow/concat.ts';
import { takeRows } from '../../arrow/take.ts';
import { columnList, namesOf } from '../../core/columns.ts';
import { Lineage } from '../../core/lineage.ts';
import { builder } from '../../core/remote.ts';
import { inSteps } from '../../core/temporaries.ts';
import { withRowNumbers } from '../columns.ts';
import { keyNames, keyTable, queryIndices } from './query.ts';
import { shuffleByHash } from './shuffle.ts';
import { restoreOrder } from './sort.ts';

const ROW = 'shardfit:row';

export const keepFirstRows = builder<readonly string[]>('keepFirstRows', async (inputs, keys, { context }) => {
  const table = concatTables(inputs);
  const sql = `SELECT min(rowid)::UINTEGER FROM keys GROUP BY ${keyNames(keys.length)} ORDER BY 1`;
  const [rows] = await queryIndices(context, keyTable(table, keys), sql);
  return takeRows(table, rows);
});

export function dropDuplicates(
  source: Lineage,
  columns: string | readonly string[] = namesOf(source.schema),
): Promise<Lineage> {
  const keys = columnList(source.schema, columns, 'dropDuplicates');
  const partitions = source.sizes.length;
  const build = keepFirstRows.on(source.driver, () => keys);
  if (partitions === 1) return source.derive(build);
  return inSteps([source], async (temporary) => {
    const numbered = await temporary(withRowNumbers(source, ROW));
    // Before the shuffle too, so that a frequent key sends one row from each partition.
    const thinned = await temporary(numbered.derive(build));
    const inputs = await shuffleByHash(thinned, { keys }, partitions, temporary);
    return restoreOrder(
      await temporary(Lineage.build(source.driver, { partitions, inputs, build })),
      [ROW],
      partitions,
    );
  });
}
