import { defaultPartitions } from '../../core/partitioning.ts';
import { XShards } from '../../xshards.ts';
import type { Paths } from '../files/list.ts';
import { extentBytes } from '../files/source.ts';
import { type TextReadOptions, textReadOptions } from '../options.ts';
import { Read } from '../read.ts';
import { defineReader } from '../registry.ts';
import { withTensors } from '../tensors.ts';
import { Cutter } from '../text/chunks.ts';
import { CHUNK_BYTES, faultError } from '../text/place.ts';
import { findBodies, readText } from '../text/read-text.ts';
import type { ColumnRules } from '../text/rules.ts';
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
  const cutter = new Cutter('readJson', jsonBoundaries);
  const bytes = extentBytes(bodies);
  const groups = await cutter.partitions(bodies, defaultPartitions(Math.ceil((8 * bytes) / CHUNK_BYTES), bytes));
  const surveys = await read.survey(groups, async (call, blocks) => {
    const survey = await call('inspectJson', blocks);
    if (survey.fault) throw await faultError('readJson', survey.fault);
    return survey;
  });
  const keyed = surveys.map(({ structure }) => structure).reduce(mergeStructures) as ReadonlyMap<string, Structure>;
  // Arrow loses an empty name, so that key is named after its position, as in a CSV header.
  const keys = new Map(
    [...keyed.keys()].map((key, index) => [key || (keyed.has(`${index}`) ? `${index}.1` : `${index}`), key]),
  );
  const fields = new Map([...keys].map(([name, key]) => [name, keyed.get(key)]));
  const { name: first } = bodies[0].file;
  const malformed = surveys.find((survey) => survey.malformed)?.malformed;
  if (fields.size === 0 && malformed) throw await faultError('readJson', malformed);
  if (fields.size === 0)
    throw new Error(`readJson: ${first} has no rows. Each must be a JSON object with at least one key.`);
  const names = read.columnsAmong([{ file: bodies[0].file, names: [...fields.keys()] }]);
  const hasLongNumbers = surveys.some((survey) => survey.hasLongNumbers);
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
    return {
      name,
      textual: kind === 'VARCHAR',
      numeric: kind === 'DOUBLE' ? 'all' : kind === MIXED ? 'some' : undefined,
    };
  });
  const lineage = await readText(read, {
    bodies,
    cutter,
    columns,
    parse: (call, request) => call('parseJson', { ...request, nested, keys }),
  });
  if (lineage.rows === 1 && [...nested.keys()].some((name) => !read.options.like?.lists.includes(name))) {
    read.warn(
      `${first} holds one object, so it is one row. For a row each, save the records as an array or as JSON Lines.`,
    );
  }
  return XShards.wrap(await withTensors(lineage));
}
