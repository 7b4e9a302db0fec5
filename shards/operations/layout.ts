/** Operations that move whole runs of rows and keep their order. */
import type { Table } from 'apache-arrow';
import { concatTables } from '../arrow/concat.ts';
import { columnsOf, tableOf } from '../arrow/table.ts';
import { unifySchemas } from '../arrow/unify.ts';
import { namesOf, sharedNames } from '../core/columns.ts';
import type { RowRange } from '../core/contract.ts';
import { type Input, Lineage } from '../core/lineage.ts';
import { evenRanges, MAX_PARTITIONS, offsetsOf, overlaps } from '../core/partitioning.ts';
import { builder } from '../core/remote.ts';

export const stackPartitions = builder<undefined>('stackPartitions', (inputs) => concatTables(inputs));

export const zipPartitions = builder<undefined>('zipPartitions', ([left, ...right]: Table[]) =>
  tableOf([...columnsOf(left), ...columnsOf(concatTables(right))], left.numRows),
);

function inputsOver(parent: Lineage): (range: RowRange) => Input[] {
  const offsets = offsetsOf(parent.sizes);
  return (range) => overlaps(offsets, range).map((part) => ({ parent, ...part }));
}

export function repartition(source: Lineage, partitions: number): Promise<Lineage> {
  const ranges = evenRanges(source.rows, partitions);
  const inputs = inputsOver(source);
  return Lineage.build(source.driver, {
    partitions,
    inputs: (partition) => inputs(ranges[partition]),
    build: stackPartitions.on(source.driver, () => undefined),
  });
}

export function withoutRows(parent: Lineage): Promise<Lineage> {
  return Lineage.build(parent.driver, {
    partitions: 1,
    inputs: () => [{ parent, partition: 0, rows: [0, 0] }],
    build: stackPartitions.on(parent.driver, () => undefined),
  });
}

export function union(sources: readonly Lineage[]): Promise<Lineage> {
  const [{ driver, schema }] = sources;
  for (const source of sources) {
    const [first, other] = [namesOf(schema), namesOf(source.schema)];
    const shared = new Set(sharedNames(schema, source.schema));
    const odd = [...first, ...other].filter((name) => !shared.has(name));
    if (odd.length > 0 && first.length > 0 && other.length > 0) {
      throw new Error(
        `union: only one side has ${odd.map((name) => `"${name}"`).join(', ')}. ` +
          'Columns are matched by name: select, rename or add columns until both sides agree.',
      );
    }
  }
  // Fails on a clash of types before any data moves.
  unifySchemas(sources.map((source) => source.schema));
  const parts = sources.flatMap((parent) => parent.sizes.map((_, partition) => ({ parent, partition })));
  if (parts.length > MAX_PARTITIONS) {
    throw new RangeError(
      `union: ${parts.length} partitions are over the limit of ${MAX_PARTITIONS}. Repartition first.`,
    );
  }
  return Lineage.build(driver, {
    partitions: parts.length,
    inputs: (partition) => [parts[partition]],
    build: stackPartitions.on(driver, () => undefined),
  });
}

export function zip(left: Lineage, right: Lineage): Promise<Lineage> {
  if (left.rows !== right.rows) {
    throw new RangeError(`zip pairs rows by position, but one side has ${left.rows} rows and the other ${right.rows}.`);
  }
  const [shared] = sharedNames(left.schema, right.schema);
  if (shared !== undefined) throw new Error(`zip: both sides have a column "${shared}". Rename or drop one of them.`);
  const offsets = offsetsOf(left.sizes);
  const inputs = inputsOver(right);
  return Lineage.build(left.driver, {
    partitions: left.sizes.length,
    inputs: (partition) => [{ parent: left, partition }, ...inputs([offsets[partition], offsets[partition + 1]])],
    build: zipPartitions.on(left.driver, () => undefined),
  });
}
