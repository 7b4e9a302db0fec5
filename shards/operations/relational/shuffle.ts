import type { Schema, Table } from 'apache-arrow';
import type { TaskContext } from '../../../src/cluster/contract.ts';
import { conformTable } from '../../arrow/cast.ts';
import { concatTables } from '../../arrow/concat.ts';
import { decodeTable, encodeSchema } from '../../arrow/ipc.ts';
import { withColumns } from '../../arrow/table.ts';
import { takeRows } from '../../arrow/take.ts';
import { numberData } from '../../arrow/tensor.ts';
import type { BuildJob } from '../../core/contract.ts';
import { type Input, Lineage } from '../../core/lineage.ts';
import { withPartitions } from '../../core/partition.ts';
import { offsetsOf } from '../../core/partitioning.ts';
import { uniformSource } from '../../core/random.ts';
import { builder, remote } from '../../core/remote.ts';
import type { Temporary } from '../../core/temporaries.ts';
import { type Cut, exchange, type Router, type Shuffled, storePieces } from './exchange.ts';
import { keyNames, keyTable, orderBy, queryIndices } from './query.ts';

export interface Ordering {
  readonly keys: readonly string[];
  readonly ascending: readonly boolean[];
  /** Lets equal keys straddle partitions, so that a frequent one does not overfill its partition. */
  readonly splitTies: boolean;
}

type Routing =
  | { readonly by: 'hash'; readonly keys: readonly string[]; readonly keySchema?: Uint8Array }
  | { readonly by: 'range'; readonly ordering: Ordering; readonly first: number };

const SAMPLES_PER_PARTITION = 128;

async function targetsByHash(keys: Table, partitions: number, context: TaskContext): Promise<Uint32Array> {
  const sql = `SELECT (hash(${keyNames(keys.numCols)}) % ${partitions})::UINTEGER FROM keys ORDER BY rowid`;
  return (await queryIndices(context, keys, sql))[0];
}

function placedKeys(table: Table, { keys }: Ordering, first: number): Table {
  const places = new Float64Array(table.numRows).map((_, row) => first + row);
  return withColumns(keyTable(table, keys), [['place', numberData(places)]]);
}

async function sortedRows(keys: Table, ordering: Ordering, context: TaskContext): Promise<Uint32Array> {
  const terms = [...orderBy(ordering.ascending), ...(ordering.splitTies ? ['place'] : []), 'rowid'];
  return (await queryIndices(context, keys, `SELECT rowid::UINTEGER FROM keys ORDER BY ${terms}`))[0];
}

/** Sorts the bounds in among the rows, so that DuckDB's order alone decides which side of a bound a row is on. */
async function targetsByRange(
  keys: Table,
  bounds: Table,
  ordering: Ordering,
  context: TaskContext,
): Promise<Uint32Array> {
  const targets = new Uint32Array(keys.numRows);
  const boundCount = bounds.numRows;
  let target = 0;
  for (const row of await sortedRows(concatTables([bounds, keys]), ordering, context)) {
    if (row < boundCount) target++;
    else targets[row - boundCount] = target;
  }
  return targets;
}

export const cutPartition = remote(
  'cutPartition',
  (job: BuildJob, { cut, ...routing }: Routing & { cut: Cut }, context) =>
    withPartitions(job.inputs, context, async (inputs) => {
      if (routing.by === 'range') {
        const { ordering, first } = routing;
        const table = concatTables(inputs.slice(1));
        const targets = await targetsByRange(placedKeys(table, ordering, first), inputs[0], ordering, context);
        return storePieces(job, table, targets, cut, context);
      }
      const table = concatTables(inputs);
      const keys = keyTable(table, routing.keys);
      const alike = routing.keySchema ? conformTable(keys, decodeTable(routing.keySchema).schema) : keys;
      return storePieces(job, table, await targetsByHash(alike, cut.to, context), cut, context);
    }),
);

function shuffle(
  source: Lineage,
  targets: number,
  routingFrom: (firstPartition: number) => Routing,
  extraInputs: readonly Input[],
  temporary: Temporary,
): Promise<Shuffled> {
  const firstCut: Router['firstCut'] = (cutOf) =>
    cutPartition.on(source.driver, (bundle) => {
      const { cut, firstPartition } = cutOf(bundle);
      return { ...routingFrom(firstPartition), cut };
    });
  return exchange(source, { targets, extraInputs, firstCut }, temporary);
}

function gathered(parent: Lineage): Shuffled {
  return () => parent.sizes.map((_, partition) => ({ parent, partition }));
}

/** Sends equal keys to the same partition. Two tables get matching partitions if they use the same `keySchema`. */
export async function shuffleByHash(
  source: Lineage,
  { keys, keySchema }: { keys: readonly string[]; keySchema?: Schema },
  partitions: number,
  temporary: Temporary,
): Promise<Shuffled> {
  if (partitions === 1) return gathered(source);
  const routing: Routing = { by: 'hash', keys, keySchema: keySchema && encodeSchema(keySchema) };
  return shuffle(source, partitions, () => routing, [], temporary);
}

export const sampleKeys = builder<{ ordering: Ordering; first: number; stride: number }>(
  'sampleKeys',
  ([table], { ordering, first, stride }) => {
    // One row at a random offset in each stride. A fixed offset could coincide with a period in the data.
    const uniform = uniformSource(first);
    const rows = new Uint32Array(Math.ceil(table.numRows / stride)).map((_, index) =>
      Math.min(table.numRows - 1, (index + uniform(index)) * stride),
    );
    return takeRows(placedKeys(table, ordering, first), rows);
  },
);

export const chooseBounds = builder<{ ordering: Ordering; partitions: number }>(
  'chooseBounds',
  async (samples, { ordering, partitions }, { context }) => {
    const keys = concatTables(samples);
    const sorted = await sortedRows(keys, ordering, context);
    const bounds = new Uint32Array(partitions - 1).map(
      (_, at) => sorted[Math.floor(((at + 1) * sorted.length) / partitions)],
    );
    return takeRows(keys, bounds);
  },
);

/** Each partition gets a range of the keys, and about as many rows as the others. */
export async function shuffleByRange(
  source: Lineage,
  ordering: Ordering,
  partitions: number,
  temporary: Temporary,
): Promise<Shuffled> {
  if (partitions === 1 || source.rows === 0) return gathered(source);
  const { driver } = source;
  const offsets = offsetsOf(source.sizes);
  const stride = Math.ceil(source.rows / (partitions * SAMPLES_PER_PARTITION));
  const samples = await temporary(
    source.derive(sampleKeys.on(driver, (p) => ({ ordering, first: offsets[p], stride }))),
  );
  const build = chooseBounds.on(driver, () => ({ ordering, partitions }));
  const bounds = await temporary(Lineage.build(driver, { partitions: 1, inputs: gathered(samples), build }));
  const routingFor = (partition: number): Routing => ({ by: 'range', ordering, first: offsets[partition] });
  return shuffle(source, partitions, routingFor, [{ parent: bounds, partition: 0 }], temporary);
}
