import type { Schema, Table } from 'apache-arrow';
import type { TaskContext } from '../../../src/cluster/contract.ts';
import { conformTable } from '../../arrow/cast.ts';
import { concatTables } from '../../arrow/concat.ts';
import { decodeTable, encodeSchema } from '../../arrow/ipc.ts';
import { bytesOf, withColumns } from '../../arrow/table.ts';
import { takeRows } from '../../arrow/take.ts';
import { numberData } from '../../arrow/tensor.ts';
import type { BuildJob } from '../../core/contract.ts';
import { type Input, Lineage, REPEATABLE } from '../../core/lineage.ts';
import { withPartitions } from '../../core/partition.ts';
import { offsetsOf } from '../../core/partitioning.ts';
import { uniformSource } from '../../core/random.ts';
import { builder, remote } from '../../core/remote.ts';
import { storeOf } from '../../core/store.ts';
import type { Temporary } from '../../core/temporaries.ts';
import { keyNames, keyTable, orderBy, queryIndices } from './query.ts';

/** Gives the inputs of each partition after a shuffle. Joined, they have rows of equal keys in the source's order. */
export type Shuffled = (partition: number) => Input[];

export interface Ordering {
  readonly keys: readonly string[];
  readonly ascending: readonly boolean[];
  /** Lets equal keys straddle partitions, so that a frequent one does not overfill its partition. */
  readonly splitTies: boolean;
}

type Routing = { readonly partitions: number } & (
  | { readonly by: 'hash'; readonly keys: readonly string[]; readonly keySchema?: Uint8Array }
  | { readonly by: 'range'; readonly ordering: Ordering; readonly first: number }
);

const SAMPLES_PER_PARTITION = 128;

async function hashRoutes(keys: Table, partitions: number, context: TaskContext): Promise<number[][]> {
  const sql = `SELECT (hash(${keyNames(keys.numCols)}) % ${partitions})::UINTEGER FROM keys ORDER BY rowid`;
  const [targets] = await queryIndices(context, { keys }, sql);
  const routes = Array.from({ length: partitions }, (): number[] => []);
  for (let row = 0; row < targets.length; row++) routes[targets[row]].push(row);
  return routes;
}

function placedKeys(table: Table, { keys }: Ordering, first: number): Table {
  const places = new Float64Array(table.numRows).map((_, row) => first + row);
  return withColumns(keyTable(table, keys), [['place', numberData(places)]]);
}

async function sortedRows(keys: Table, ordering: Ordering, context: TaskContext): Promise<Uint32Array> {
  const terms = [...orderBy(ordering.ascending), ...(ordering.splitTies ? ['place'] : []), 'rowid'];
  return (await queryIndices(context, { keys }, `SELECT rowid::UINTEGER FROM keys ORDER BY ${terms}`))[0];
}

/** Sorts the bounds in among the rows, so that DuckDB's order alone decides which side of a bound a row is on. */
async function rangeRoutes(keys: Table, bounds: Table, ordering: Ordering, context: TaskContext): Promise<number[][]> {
  const routes: number[][] = [[]];
  for (const row of await sortedRows(concatTables([bounds, keys]), ordering, context)) {
    if (row < bounds.numRows) routes.push([]);
    else routes[routes.length - 1].push(row - bounds.numRows);
  }
  return routes;
}

function routesOf([table, bounds]: Table[], routing: Routing, context: TaskContext): Promise<number[][]> {
  if (routing.by === 'range') {
    return rangeRoutes(placedKeys(table, routing.ordering, routing.first), bounds, routing.ordering, context);
  }
  const keys = keyTable(table, routing.keys);
  const alike = routing.keySchema ? conformTable(keys, decodeTable(routing.keySchema).schema) : keys;
  return hashRoutes(alike, routing.partitions, context);
}

export const cutPartition = remote('cutPartition', (job: BuildJob, routing: Routing, context) =>
  withPartitions(job.inputs, context, async (inputs) => {
    const [table] = inputs;
    const routes = await routesOf(inputs, routing, context);
    const targets = [...routes.keys()].filter((target) => routes[target].length > 0);
    const pieces = targets.map((target) => takeRows(table, Uint32Array.from(routes[target])));
    storeOf(context).putPieces(job.output, pieces);
    return { targets, info: { rows: table.numRows, bytes: bytesOf(table), schema: encodeSchema(table.schema) } };
  }),
);

async function shuffle(
  source: Lineage,
  routingFor: (partition: number) => Routing,
  extraInputs: readonly Input[],
  temporary: Temporary,
): Promise<Shuffled> {
  const cut = cutPartition.on(source.driver, routingFor);
  const piecesOf: Map<number, number>[] = [];
  const parent = await temporary(
    Lineage.build(source.driver, {
      partitions: source.sizes.length,
      inPieces: true,
      inputs: (partition) => [{ parent: source, partition }, ...extraInputs],
      build: async (job, executorId, options) => {
        const { targets, info } = await cut(job, executorId, options);
        const pieces = new Map(targets.map((target, piece) => [target, piece]));
        if (String([...(piecesOf[job.partition] ?? pieces).keys()]) !== String(targets)) {
          throw new Error(`Partition ${job.partition} has other keys now that it was computed again. ${REPEATABLE}`);
        }
        piecesOf[job.partition] = pieces;
        return info;
      },
    }),
  );
  return (target) => {
    const inputs = piecesOf.flatMap((pieces, partition) =>
      pieces.has(target) ? [{ parent, partition, piece: pieces.get(target) }] : [],
    );
    return inputs.length > 0 ? inputs : [{ parent: source, partition: 0, rows: [0, 0] }];
  };
}

function gathered(parent: Lineage): Shuffled {
  return () => parent.sizes.map((_, partition) => ({ parent, partition }));
}

/** Equal keys meet. Two tables agree on where if their keys are hashed as the same `keySchema`. */
export async function shuffleByHash(
  source: Lineage,
  { keys, keySchema }: { keys: readonly string[]; keySchema?: Schema },
  partitions: number,
  temporary: Temporary,
): Promise<Shuffled> {
  if (partitions === 1) return gathered(source);
  const routing: Routing = { by: 'hash', partitions, keys, keySchema: keySchema && encodeSchema(keySchema) };
  return shuffle(source, () => routing, [], temporary);
}

export const sampleKeys = builder<{ ordering: Ordering; first: number; stride: number }>(
  'sampleKeys',
  ([table], { ordering, first, stride }) => {
    // One row from a random place in each stride: a fixed place could fall in step with the data.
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
  const routingFor = (partition: number): Routing => ({ by: 'range', partitions, ordering, first: offsets[partition] });
  return shuffle(source, routingFor, [{ parent: bounds, partition: 0 }], temporary);
}
