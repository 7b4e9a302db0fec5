/** Counts that are taken from each partition's packed records, and that the driver totals. */
import { largestAt } from '../features/tabular/classes.ts';
import { type Records, type TensorLayout, viewRecords } from './layout.ts';
import type { FeedSpec } from './spec.ts';

/** For each partition, how many steps of each row are not padding. */
export type RealSteps = readonly Uint32Array[];

export interface PartitionCensus {
  /** One array per mask. */
  readonly realSteps: readonly Uint32Array[];
  /** The row count of each class, if each row's label is a single class. */
  readonly classCounts?: Float64Array;
  /** For each of an encoder's categorical columns, the number of rows that are missing or not in its vocabulary. */
  readonly unlisted: ReadonlyMap<string, number>;
}

export interface Census extends Omit<PartitionCensus, 'realSteps'> {
  readonly realSteps: readonly RealSteps[];
}

export function takeCensus(packed: Int32Array, { layout, sources, classCount }: FeedSpec): PartitionCensus {
  const records = viewRecords(packed);
  const { words } = layout;
  const rows = packed.length / words;
  const realSteps: Uint32Array[] = [];
  const unlisted = new Map<string, number>();
  const countRows = (values: ArrayLike<number>, at: number, wanted: number): number => {
    let count = 0;
    for (let word = at; word < packed.length; word += words) if (values[word] === wanted) count++;
    return count;
  };
  for (const [index, { at, width, stored, storage }] of [...layout.inputs, ...layout.labels].entries()) {
    const source = sources[index];
    if (source.from === 'encodedIds') unlisted.set(source.feature.column, countRows(records[storage], at, 0));
    if (source.from === 'encodedFeatures') {
      let otherSlot = stored;
      for (const [group, { column, vocabulary }] of source.layout.oneHot.entries()) {
        unlisted.set(column, countRows(packed, at + stored + group, otherSlot));
        otherSlot += vocabulary.length + 1;
      }
    }
    if (source.from === 'mask') {
      const maskOf = (row: number): Float32Array =>
        records.float32.subarray(row * words + at, row * words + at + width);
      realSteps.push(new Uint32Array(rows).map((_, row) => maskOf(row).reduce((sum, real) => sum + real, 0)));
    }
  }
  if (classCount === undefined) return { realSteps, unlisted };
  const classCounts = new Float64Array(classCount);
  // A smoothed binary label counts as the nearer class.
  for (let row = 0; row < rows; row++) classCounts[Math.round(classAt(records, row * words, layout.labels[0]))]++;
  return { realSteps, unlisted, classCounts };
}

export function mergeCensus(parts: readonly PartitionCensus[]): Census {
  const sum = (countIn: (part: PartitionCensus) => number | undefined): number =>
    parts.reduce((total, part) => total + (countIn(part) ?? 0), 0);
  const [{ realSteps, classCounts, unlisted }] = parts;
  return {
    realSteps: realSteps.map((_, mask) => parts.map((part) => part.realSteps[mask])),
    classCounts: classCounts?.map((_, index) => sum((part) => part.classCounts?.[index])),
    unlisted: new Map([...unlisted.keys()].map((column) => [column, sum((part) => part.unlisted.get(column))])),
  };
}

/** The class index in the label of the record that starts at word `record`. */
export function classAt(records: Records, record: number, { at, storage, stored, hot }: TensorLayout): number {
  const word = record + at;
  if (hot > 0) return records.int32[word];
  const start = storage === 'uint8' ? word * 4 : word;
  return stored === 1 ? records[storage][start] : largestAt(records[storage], start, stored);
}
