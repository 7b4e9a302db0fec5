import type { Data, Table } from 'apache-arrow';
import { withColumns } from '../../arrow/table.ts';
import { dataFromKeys } from '../columns/arrow-source.ts';
import { columnOf, numbersOf } from '../columns/numbers.ts';
import type { VocabularyState } from './categories.ts';
import type { PartitionContext } from './step.ts';

export function restoreCategories(table: Table, { columns }: VocabularyState, { faults }: PartitionContext): Table {
  const restored = columns.map(({ column, type, vocabulary }): [string, Data] => {
    const ids = numbersOf(columnOf(table, column));
    const isId = (id: number): boolean => Number.isInteger(id) && id >= 0 && id <= vocabulary.length;
    faults.addWhere(ids, (id) => !isId(id) && !Number.isNaN(id), {
      subject: `Column "${column}"`,
      found: `{value} outside the indexer's ids (0 to ${vocabulary.length})`,
      fix: 'Use the indexer that made the ids.',
    });
    const codes = Uint32Array.from(ids, (id) => (isId(id) ? id : 0));
    return [column, dataFromKeys([null, ...vocabulary], codes, type)];
  });
  return withColumns(table, restored);
}
