import type { DataType } from 'apache-arrow';
import type { XShards } from '../../xshards.ts';
import { kindOf, typesOf, widthOf } from '../columns/kind.ts';
import { summarise } from '../distributed.ts';
import { type Counts, distinctOf, vocabularyOf } from '../statistics/counts.ts';
import { deviationOf, type Moments, meanOf } from '../statistics/moments.ts';
import type { Statistic, StatisticOf } from '../statistics/table.ts';
import { CYCLE_MS } from './encode.ts';
import type { Cycle, Feature, TabularState } from './state.ts';

export interface FeatureChoices {
  readonly columns: readonly string[];
  /** Columns that the user asked for by name, which are kept whatever they hold. */
  readonly named: ReadonlySet<string>;
  readonly categorical: ReadonlySet<string>;
  readonly embed: boolean | readonly string[];
  readonly maxCategories: number;
}

type Reason = TabularState['ignored'][number]['reason'];

/** With `embed: true`, a column of more categories than this gets an id. */
const EMBED_ABOVE = 32;
/** With fewer rows than this, values that all differ say little. */
const MIN_ROWS_FOR_ID = 20;
const ID_SHARE = 0.9;

const ID_NAME = /(^|[^a-zA-Z])(id|ID|Id)$|[a-z](Id|ID)$/;
const ROW_NUMBER_NAME = /^(|index|idx|no|row|row_?(names?|number)|column0|unnamed: 0)$/i;

/** Decides how each column is encoded, or why it is left out. */
export async function fitFeatures(data: XShards, choices: FeatureChoices): Promise<Omit<TabularState, 'label'>> {
  const { columns, named, categorical } = choices;
  const types = typesOf(data.schema);
  const typeOf = (column: string): DataType => types.get(column) as DataType;
  const ofKind = (...kinds: string[]): string[] => columns.filter((column) => kinds.includes(kindOf(typeOf(column))));

  const measured = ofKind('number', 'boolean', 'date').filter((column) => !categorical.has(column));
  const moments = await byColumn(data, 'moments', measured);
  const timesOfDay = await byColumn(data, 'timeOfDay', ofKind('date'));
  // Whole numbers that all differ may well be a measurement, so only a column's name makes them an id.
  const mayBeIds = ofKind('number').filter(
    (column) => moments.get(column)?.allWhole && (ID_NAME.test(column) || ROW_NUMBER_NAME.test(column)),
  );
  const samples = await byColumn(data, 'sampledCounts', [...new Set([...ofKind('text'), ...categorical, ...mayBeIds])]);

  const reasons = new Map<string, Reason>();
  for (const column of columns) {
    const reason = reasonToIgnore(typeOf(column), moments.get(column), samples.get(column));
    if (reason && !(named.has(column) && reason !== 'type')) reasons.set(column, reason);
  }
  const kept = columns.filter((column) => !reasons.has(column));
  const isCategory = (column: string): boolean => {
    const sample = samples.get(column);
    return sample !== undefined && (!moments.has(column) || (ID_NAME.test(column) && !looksLikeId(sample)));
  };
  const incomplete = kept.filter((column) => isCategory(column) && samples.get(column)?.hashesBelow !== undefined);
  const counts = new Map([...samples, ...(await byColumn(data, 'counts', incomplete))]);

  const features = kept.map((column): Feature => {
    if (isCategory(column)) return categoryFeature(column, counts.get(column) as Counts, choices);
    const measure = moments.get(column);
    if (measure) return measuredFeature(column, measure, timesOfDay.get(column));
    if (kindOf(typeOf(column)) === 'empty') return { kind: 'oneHot', column, vocabulary: [] };
    return { kind: 'list', column, width: widthOf(typeOf(column)) as number };
  });
  return { features, ignored: [...reasons].map(([column, reason]) => ({ column, reason })) };
}

async function byColumn<Name extends 'moments' | 'timeOfDay' | 'counts' | 'sampledCounts'>(
  data: XShards,
  name: Name,
  columns: readonly string[],
): Promise<Map<string, StatisticOf<Name>>> {
  const results = await summarise<Name>(
    data,
    columns.map((column) => ({ name, column }) as Statistic<Name>),
  );
  return new Map(columns.map((column, index) => [column, results[index]]));
}

function reasonToIgnore(type: DataType, moments: Moments | undefined, counts: Counts | undefined): Reason | undefined {
  if (kindOf(type) === 'empty' || moments?.count === 0 || counts?.present === 0) return 'empty';
  if (moments && moments.min === moments.max && moments.missing === 0) return 'constant';
  if (counts && distinctOf(counts) === 1 && counts.missing === 0) return 'constant';
  if (counts && looksLikeId(counts)) return 'id';
  return moments || counts || (kindOf(type) === 'list' && widthOf(type)) ? undefined : 'type';
}

function looksLikeId(counts: Counts): boolean {
  return counts.present >= MIN_ROWS_FOR_ID && distinctOf(counts) >= ID_SHARE * counts.present;
}

function categoryFeature(column: string, counts: Counts, { embed, maxCategories }: FeatureChoices): Feature {
  const embeds =
    typeof embed === 'boolean'
      ? embed && counts.byKey.size > Math.min(EMBED_ABOVE, maxCategories)
      : embed.includes(column);
  if (embeds) return { kind: 'embedding', column, vocabulary: vocabularyOf(counts) };
  return { kind: 'oneHot', column, vocabulary: vocabularyOf(counts, { maxSize: maxCategories }) };
}

function measuredFeature(column: string, moments: Moments, timeOfDay: Moments | undefined): Feature {
  // An indicator that was never 1 in training would meet untrained weights, so only columns with gaps get one.
  const scale = { column, mean: meanOf(moments), deviation: deviationOf(moments), indicator: moments.missing > 0 };
  if (!timeOfDay) return { kind: 'number', ...scale };
  // Likewise a cycle that the data does not go round: later dates would land on parts of it that were never seen.
  const goesRound = (cycle: Cycle): boolean => moments.max - moments.min >= 0.85 * CYCLE_MS[cycle];
  const cycles = (['year', 'week', 'day'] as const).filter(
    (cycle) => goesRound(cycle) && (cycle !== 'day' || timeOfDay.min < timeOfDay.max),
  );
  return { kind: 'date', ...scale, cycles };
}
