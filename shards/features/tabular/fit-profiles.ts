/** Computes the statistics from which the encoder infers how to treat each column. */
import type { DataType } from 'apache-arrow';
import { originOf } from '../../readers/origin.ts';
import type { XShards } from '../../xshards.ts';
import { PARSED_FORMATS, type ParsedKind, parseStrictly } from '../columns/from-text.ts';
import { kindOf, typesOf } from '../columns/kind.ts';
import type { ColumnKind } from '../columns/kind-names.ts';
import { summarise } from '../distributed.ts';
import { type Counts, vocabularyOf } from '../statistics/counts.ts';
import type { Moments } from '../statistics/moments.ts';
import type { Sequence } from '../statistics/sequence.ts';
import type { Statistic, StatisticOf } from '../statistics/table.ts';
import { isWorthCounting, mayAllDiffer } from './fit-row-numbers.ts';

export interface Profile {
  readonly column: string;
  readonly type: DataType;
  /** 'number' or 'date' for a text column whose values all parse as such. */
  kind: ColumnKind;
  /** For text that is mostly numbers, an example of a word in it. */
  strayWord?: string;
  moments?: Moments;
  timeOfDay?: Moments;
  /** Set for text, for categories, and for integers whose name suggests an id or a row number. */
  counts?: Counts;
  /** Set for integers that may be row numbers. */
  sequence?: Sequence;
}

/** A column with at most this many distinct values is plausibly categorical. */
export const FEW_VALUES = 20;
const MIN_PARSED_SHARE = 0.9;

export async function profileColumns(
  data: XShards,
  columns: readonly string[],
  categorical: ReadonlySet<string>,
): Promise<Profile[]> {
  const types = typesOf(data.schema);
  const profiles = columns.map((column): Profile => {
    const type = types.get(column) as DataType;
    return { column, type, kind: kindOf(type) };
  });
  const free = profiles.filter(({ column }) => !categorical.has(column));
  const ofKind = (...kinds: ColumnKind[]): Profile[] => free.filter(({ kind }) => kinds.includes(kind));
  const take = async <Name extends 'moments' | 'timeOfDay' | 'sampledCounts' | 'sequence'>(
    name: Name,
    wanted: readonly Profile[],
    keep: (profile: Profile, result: StatisticOf<Name>) => void,
  ): Promise<void> => {
    const statistics = wanted.map(({ column, kind }) => ({ name, column, format: formatOf(kind) }) as Statistic<Name>);
    for (const [index, result] of (await summarise<Name>(data, statistics)).entries()) keep(wanted[index], result);
  };
  const count = (wanted: readonly Profile[]): Promise<void> =>
    take('sampledCounts', wanted, (profile, counts) => Object.assign(profile, { counts }));

  await count(profiles.filter(({ column, kind }) => kind === 'text' || categorical.has(column)));
  await inferParsedKinds(data, ofKind('text'));
  await take('moments', ofKind('number', 'boolean', 'date'), (profile, moments) => Object.assign(profile, { moments }));
  await take('timeOfDay', ofKind('date'), (profile, timeOfDay) => Object.assign(profile, { timeOfDay }));
  const whole = ofKind('number').filter(({ moments }) => moments?.allWhole);
  const suspects = whole.filter(({ column, moments }) => isWorthCounting(column, moments as Moments));
  await count(suspects.filter(({ counts }) => !counts));
  const mayCount = whole.filter(
    ({ moments, counts }) => moments?.missing === 0 && (counts !== undefined || mayAllDiffer(moments)),
  );
  await take('sequence', mayCount, (profile, sequence) => Object.assign(profile, { sequence }));
  return profiles;
}

function formatOf(kind: ColumnKind): (typeof PARSED_FORMATS)[ParsedKind] {
  return PARSED_FORMATS[kind === 'date' ? 'date' : 'number'];
}

/**
 * Sets `kind` and `strayWord` for text that holds numbers or dates. Only columns whose sample mostly parses are
 * scanned.
 */
export async function inferParsedKinds(data: XShards, texts: readonly Profile[]): Promise<void> {
  const origin = originOf(data.lineage);
  // Leave text alone if the user gave its type, or if it came from CSV, whose reader has already inferred the types.
  const isKnownText = ({ column }: Profile): boolean => {
    const read = origin?.columns.get(column);
    return read?.format?.type === 'string' && (read.isTyped === true || origin?.separator !== undefined);
  };
  const candidates = texts
    .filter((profile) => !isKnownText(profile))
    .flatMap((profile) => {
      const keys = [...(profile.counts as Counts).byKey.keys()];
      const kind = (['number', 'date'] as const).find((each) => mostlyParses(keys, each));
      return kind ? [{ profile, kind }] : [];
    });
  const unparsable = await summarise(
    data,
    candidates.map(({ profile: { column }, kind }) => ({ name: 'unparsable', column, kind })),
  );
  for (const [index, { profile, kind }] of candidates.entries()) {
    if (unparsable[index].present === 0) profile.kind = kind;
    else if (kind === 'number' && (profile.counts as Counts).byKey.size > FEW_VALUES) {
      profile.strayWord = vocabularyOf(unparsable[index]).find((text) => !/\d/.test(text));
    }
  }
}

function mostlyParses(keys: readonly string[], kind: ParsedKind): boolean {
  const values = keys.flatMap((key) => parseStrictly(key, kind) ?? []);
  const present = values.filter((value) => !Number.isNaN(value));
  // Among a few values, "1.1" next to "1.10" shows that they are versions or codes.
  const areCodes = keys.length <= FEW_VALUES && new Set(present).size < present.length;
  return present.length > 0 && values.length >= MIN_PARSED_SHARE * keys.length && !areCodes;
}
