import { defaultPartitions } from '../../core/partitioning.ts';
import { XShards } from '../../xshards.ts';
import type { Paths } from '../files/list.ts';
import { extentBytes } from '../files/source.ts';
import { type TextReadOptions, textReadOptions } from '../options.ts';
import { Read } from '../read.ts';
import { defineReader } from '../registry.ts';
import { withTensors } from '../tensors.ts';
import { Chunker } from '../text/chunks.ts';
import type { ColumnRules } from '../text/infer.ts';
import { CHUNK_BYTES, errorFromProblem } from '../text/position.ts';
import { findBodies, readText } from '../text/read-text.ts';
import { findRecords, type JsonLayout, jsonBoundaries } from './records.ts';
import { MIXED, mergeStructures, type Structure, transformOf } from './structure.ts';

const definition = defineReader({
  name: 'readJson',
  endings: /\.(json|jsonl|ndjson)$/i,
  schema: textReadOptions,
  read: readJson,
});

/** Reads JSON Lines or arrays of JSON objects, gzipped or not. Each key becomes a column. */
export async function readJson(paths: Paths, options?: TextReadOptions): Promise<XShards> {
  const read = await Read.open(definition, paths, options);
  const bodies = await findBodies<JsonLayout>(read, (file) => findRecords('readJson', file));
  const chunker = new Chunker('readJson', jsonBoundaries);
  const bytes = extentBytes(bodies);
  const groups = await chunker.partitions(bodies, defaultPartitions(Math.ceil((8 * bytes) / CHUNK_BYTES), bytes));
  const summaries = await read.inspect(groups, async (call, chunks) => {
    const summary = await call('inspectJson', chunks);
    if (summary.problem) throw await errorFromProblem('readJson', summary.problem);
    return summary;
  });
  const keyed = summaries.map(({ structure }) => structure).reduce(mergeStructures) as ReadonlyMap<string, Structure>;
  // Arrow loses an empty name, so that key is named after its position, as in a CSV header.
  const keys = new Map(
    [...keyed.keys()].map((key, index) => [key || (keyed.has(`${index}`) ? `${index}.1` : `${index}`), key]),
  );
  const fields = new Map([...keys].map(([name, key]) => [name, keyed.get(key)]));
  const { name: first } = bodies[0].file;
  const malformed = summaries.find((summary) => summary.malformed)?.malformed;
  if (fields.size === 0 && malformed) throw await errorFromProblem('readJson', malformed);
  if (fields.size === 0)
    throw new Error(`readJson: ${first} has no rows. Each row must be a JSON object with at least one key.`);
  const names = read.columnsAmong([{ file: bodies[0].file, names: [...fields.keys()] }]);
  const hasLongNumbers = summaries.some((summary) => summary.hasLongNumbers);
  const { dtype = {} } = read.options;
  const isChosen = (name: string): boolean =>
    typeof dtype === 'string' ? dtype === 'string' : Object.hasOwn(dtype, name);
  const nested = new Map(
    names
      .filter((name) => typeof fields.get(name) !== 'string' && !isChosen(name))
      .map((name) => [name, transformOf(fields.get(name) as Structure, hasLongNumbers)]),
  );
  const columns = names.map((name): ColumnRules => {
    if (nested.has(name)) return { name, type: 'string' };
    const kind = fields.get(name);
    const numeric = kind === 'DOUBLE' ? 'all' : kind === MIXED ? 'some' : undefined;
    return { name, textual: kind === 'VARCHAR', numeric };
  });
  const lineage = await readText(read, {
    bodies,
    chunker,
    columns,
    parse: (call, request) => call('parseJson', { ...request, nested, keys }),
  });
  if (lineage.rows === 1 && [...nested.keys()].some((name) => !read.options.like?.lists.includes(name))) {
    read.warn(
      `${first} holds a single object, so it is read as one row. To get a row for each record, save the records as an array or as JSON Lines.`,
    );
  }
  return XShards.wrap(await withTensors(lineage));
}
