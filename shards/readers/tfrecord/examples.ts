/** The executor's side of reading `tf.Example` records. */
import { isUtf8 } from 'node:buffer';
import * as arrow from 'apache-arrow';
import protobuf from 'protobufjs';
import type { TaskContext } from '../../../src/cluster/contract.ts';
import { builtFrom, dataOf, listType, offsetsFromSizes, packBits } from '../../arrow/layout.ts';
import { checkColumnCount, tableOf } from '../../arrow/table.ts';
import { numberData, tensorType } from '../../arrow/tensor.ts';
import type { BuildJob, PartitionInfo } from '../../core/contract.ts';
import { buildPartition } from '../../core/partition.ts';
import { readLocal } from '../files/access.ts';
import type { Extent } from '../files/source.ts';
import type { FileRun } from '../folders/folder-columns.ts';
import { type ExampleFeatureInfo, type ItemType, mergeFeatureInfo } from './features.ts';
import { framesIn, recordError } from './frames.ts';

/** The map of features is declared as the list that it is on the wire, so that any name is safe as a key. */
const EXAMPLE = protobuf
  .parse(`
    syntax = "proto3";
    message BytesList { repeated bytes value = 1; }
    message FloatList { repeated float value = 1; }
    message Int64List { repeated int64 value = 1; }
    message Feature { BytesList bytes = 1; FloatList floats = 2; Int64List integers = 3; }
    message Entry { string name = 1; Feature feature = 2; }
    message Features { repeated Entry entries = 1; }
    message Example { Features features = 1; bytes sequences = 2; }`)
  .root.lookupType('Example');

type Item = number | bigint | Uint8Array;

interface Decoded {
  readonly sequences: Uint8Array;
  readonly features: { entries: { name: string; feature: Feature | null }[] } | null;
}

interface Feature {
  readonly bytes: { value: Uint8Array[] } | null;
  readonly floats: { value: number[] } | null;
  readonly integers: { value: protobuf.Long[] } | null;
}

function integerOf({ low, high }: protobuf.Long): number | bigint {
  const number = high * 2 ** 32 + (low >>> 0);
  return Number.isSafeInteger(number) ? number : (BigInt(high) << 32n) + BigInt(low >>> 0);
}

async function eachExample(
  chunks: readonly Extent[],
  visit: (features: [name: string, feature: Feature][]) => void,
): Promise<void> {
  for (const chunk of chunks) {
    for (const { at, content } of framesIn(await readLocal(chunk), chunk)) {
      let example: Decoded;
      try {
        example = EXAMPLE.decode(content) as unknown as Decoded;
      } catch {
        throw recordError(chunk, at, 'is not a tf.Example.');
      }
      if (example.sequences.length > 0)
        throw recordError(chunk, at, 'is a tf.SequenceExample. Only tf.Example can be read.');
      visit((example.features?.entries ?? []).flatMap(({ name, feature }) => (feature ? [[name, feature]] : [])));
    }
  }
}

function itemsOf({ bytes, floats, integers }: Feature): Item[] {
  return bytes?.value ?? floats?.value ?? integers?.value.map(integerOf) ?? [];
}

function typeOf({ bytes, floats }: Feature, items: readonly Item[]): ItemType {
  if (bytes) return bytes.value.every((value) => isUtf8(value)) ? 'text' : 'binary';
  if (floats) return 'float32';
  if (items.some((item) => typeof item === 'bigint')) return 'int64';
  return items.every((item) => item === ((item as number) | 0)) ? 'int32' : 'whole';
}

export async function inspectExamples(
  chunks: readonly Extent[],
): Promise<{ rows: number; features: Map<string, ExampleFeatureInfo> }> {
  const features = new Map<string, ExampleFeatureInfo>();
  let rows = 0;
  await eachExample(chunks, (example) => {
    rows++;
    for (const [name, feature] of example) {
      const items = itemsOf(feature);
      const type = items.length > 0 ? typeOf(feature, items) : undefined;
      features.set(
        name,
        mergeFeatureInfo(name, features.get(name), { type, shortest: items.length, longest: items.length }),
      );
    }
    checkColumnCount(features.size);
  });
  return { rows, features };
}

export async function buildFromExamples(
  {
    job,
    chunks,
    features,
  }: { job: BuildJob; chunks: readonly Extent[]; features: ReadonlyMap<string, ExampleFeatureInfo> },
  context: TaskContext,
): Promise<{ info: PartitionInfo; runs: FileRun[] }> {
  const columns = new Map([...features.keys()].map((name): [string, (Item[] | undefined)[]] => [name, []]));
  let rows = 0;
  const runs: FileRun[] = [];
  for (const chunk of chunks) {
    const before = rows;
    await eachExample([chunk], (example) => {
      for (const [name, feature] of example) {
        const column = columns.get(name);
        if (column) column[rows] = itemsOf(feature);
      }
      rows++;
    });
    runs.push({ name: chunk.file.name, rows: rows - before });
  }
  const built = [...features].map(([name, info]) => {
    const cells = Array.from({ length: rows }, (_, row) => columns.get(name)?.[row]);
    return [name, columnOf(cells, info)] as const;
  });
  return { info: await buildPartition(job, context, () => tableOf(built, rows)), runs };
}

/** A feature with one value a row becomes a scalar, one with a fixed number a tensor, and any other a list. */
function columnOf(rows: readonly (Item[] | undefined)[], { type, shortest, longest }: ExampleFeatureInfo): arrow.Data {
  if (type === undefined) return dataOf(new arrow.Null(), rows.length);
  const isFixed = longest === 1 || shortest === longest;
  const isThere = (row: number): boolean => (isFixed ? Boolean(rows[row]?.length) : rows[row] !== undefined);
  const validity = rows.every((_, row) => isThere(row)) ? undefined : packBits(rows.length, isThere);
  const blank: Item[] = Array(isFixed ? longest : 0).fill(type === 'text' || type === 'binary' ? new Uint8Array() : 0);
  const items = itemData(
    rows.flatMap((row) => (row?.length ? row : blank)),
    type,
  );
  if (longest === 1)
    return dataOf(items.type, rows.length, { validity, values: items.values, offsets: items.valueOffsets });
  if (isFixed) return dataOf(tensorType(items.type, longest), rows.length, { validity, children: [items] });
  const offsets = offsetsFromSizes(rows.length, (row) => rows[row]?.length ?? 0);
  return dataOf(listType(items.type), rows.length, { validity, offsets, children: [items] });
}

function itemData(items: readonly Item[], type: ItemType): arrow.Data {
  if (type === 'int64') return numberData(BigInt64Array.from(items as number[], BigInt));
  if (type !== 'text' && type !== 'binary') {
    return numberData(new { int32: Int32Array, whole: Float64Array, float32: Float32Array }[type](items as number[]));
  }
  const { values, valueOffsets: offsets } = builtFrom(items, new arrow.Binary());
  return dataOf(type === 'text' ? new arrow.Utf8() : new arrow.Binary(), items.length, { values, offsets });
}
