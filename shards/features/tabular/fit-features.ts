/** Decides how each column is encoded, or why it is left out. */

import { tensorsWithGaps } from '../../operations/nulls.ts';
import type { XShards } from '../../xshards.ts';
import { kindOf, widthOf } from '../columns/kind.ts';
import { summariseEach } from '../distributed.ts';
import { type Counts, distinctOf, vocabularyOf } from '../statistics/counts.ts';
import { deviationOf, type Moments, meanOf } from '../statistics/moments.ts';
import { CYCLE_MS } from './encode.ts';
import { type Profile, profileColumns } from './fit-profiles.ts';
import { behavesAsRowNumber, ID_NAME, isNamedRowNumber, looksLikeId } from './fit-row-numbers.ts';
import { isFreeText, textFeature } from './fit-text.ts';
import type { Cycle, Feature, Ignored } from './state.ts';

export interface FeatureChoices {
  readonly columns: readonly string[];
  /** Columns that the user asked for by name, which are kept whatever they hold. */
  readonly named: ReadonlySet<string>;
  readonly categorical: ReadonlySet<string>;
  readonly embed: boolean | readonly string[];
  readonly maxCategories: number;
  readonly text: boolean | readonly string[];
}

export type FeatureDecision = Feature | Ignored;

export interface FittedFeatures {
  readonly features: Feature[];
  readonly ignored: Ignored[];
  readonly profiles: readonly Profile[];
  /** For each column, the decisions that a version 1 encoder could have made. */
  readonly version1: readonly (readonly FeatureDecision[])[];
}

/** With `embed: true`, a column of more categories than this gets an id. */
const EMBED_ABOVE = 32;
const VERSION_1_ROW_NUMBER = /^(|index|idx|no|row|row_?(names?|number)|column0|unnamed: 0)$/i;

export async function fitFeatures(data: XShards, choices: FeatureChoices): Promise<FittedFeatures> {
  const { columns, categorical, text } = choices;
  const listed = typeof text === 'boolean' ? [] : text;
  const profiles = await profileColumns(data, columns, new Set([...categorical, ...listed]));
  const found = profiles.filter((profile) => text === true && !categorical.has(profile.column) && isFreeText(profile));
  const texts = new Set([...listed, ...found.map(({ column }) => column)]);
  const names = data.schema.names.map(String);
  const reasonFor = (profile: Profile, isId: boolean): Ignored['reason'] | undefined => {
    if (texts.has(profile.column)) return undefined;
    const reason = reasonToIgnore(profile, isId);
    return choices.named.has(profile.column) && reason !== 'type' ? undefined : reason;
  };
  // Lists are not imputed, so a missing value in one would make training fail.
  const lists = profiles.filter(
    ({ column, type }) => widthOf(type) && kindOf(type) === 'list' && !choices.named.has(column),
  );
  const incomplete = await tensorsWithGaps(
    data.lineage,
    lists.map(({ column }) => column),
  );
  const byName = profiles.map((profile) =>
    incomplete.has(profile.column)
      ? 'type'
      : reasonFor(profile, isNamedRowNumber(profile, names) || (profile.kind === 'text' && isNearlyUnique(profile))),
  );
  const byValues = profiles.map((profile, index) => byName[index] ?? reasonFor(profile, behavesAsRowNumber(profile)));
  // Keep a column that merely looks like a row number if no feature would be left otherwise.
  const reasons = byValues.includes(undefined) ? byValues : byName;

  const old = profiles.map(asInVersion1);
  const oldReasons = old.map((profile) => reasonFor(profile, isNearlyUnique(profile)));
  const kept = [...profiles.filter((_, index) => !reasons[index]), ...old.filter((_, index) => !oldReasons[index])];
  const complete = await completeCounts(
    data,
    kept.filter((profile) => isCategory(profile) && !texts.has(profile.column)),
  );
  const decide = (profile: Profile, reason: Ignored['reason'] | undefined): FeatureDecision => {
    const { column, counts } = profile;
    if (reason) return { column, reason };
    return texts.has(column)
      ? textFeature(column, counts as Counts)
      : featureOf(profile, complete.get(column), choices);
  };

  const decisions = profiles.map((profile, index) => decide(profile, reasons[index]));
  const version1 = old.map((profile, index): FeatureDecision[] => {
    const decision = decide(profile, oldReasons[index]);
    // Version 1's readers gave lists a fixed length only if the file's type did, so the column may have been ignored.
    return profile.kind === 'list' && 'kind' in decision ? [decision, decide(profile, 'type')] : [decision];
  });
  return { ...sortDecisions(decisions), profiles, version1 };
}

export function sortDecisions(decisions: readonly FeatureDecision[]): { features: Feature[]; ignored: Ignored[] } {
  return {
    features: decisions.filter((decision) => 'kind' in decision),
    ignored: decisions.filter((decision) => 'reason' in decision),
  };
}

/** Version 1 treated all text as categories, and recognised fewer names for row numbers. */
function asInVersion1({ column, type, moments, timeOfDay, counts }: Profile): Profile {
  const kind = kindOf(type);
  if (kind === 'text') return { column, type, kind, counts };
  const wasCounted = !moments || ID_NAME.test(column) || VERSION_1_ROW_NUMBER.test(column);
  return { column, type, kind, moments, timeOfDay, counts: wasCounted ? counts : undefined };
}

function isNearlyUnique({ counts }: Profile): boolean {
  return counts !== undefined && looksLikeId(counts);
}

function isCategory(profile: Profile): boolean {
  const { column, kind, counts, moments } = profile;
  if (!counts || !moments) return counts !== undefined;
  return kind === 'number' && moments.allWhole && ID_NAME.test(column) && !isNearlyUnique(profile);
}

async function completeCounts(data: XShards, profiles: readonly Profile[]): Promise<Map<string, Counts>> {
  const known = new Map(profiles.map(({ column, counts }) => [column, counts as Counts]));
  const sampled = [...known.keys()].filter((column) => known.get(column)?.hashesBelow !== undefined);
  const results = await summariseEach(data, 'counts', sampled);
  for (const [index, column] of sampled.entries()) known.set(column, results[index]);
  return known;
}

function reasonToIgnore({ type, kind, moments, counts }: Profile, isId: boolean): Ignored['reason'] | undefined {
  if (kind === 'empty' || moments?.count === 0 || counts?.present === 0) return 'empty';
  if (moments && moments.min === moments.max && moments.missing === 0) return 'constant';
  if (counts && distinctOf(counts) === 1 && counts.missing === 0) return 'constant';
  if (!moments && !counts && !(kind === 'list' && widthOf(type))) return 'type';
  return isId ? 'id' : undefined;
}

function featureOf(profile: Profile, counts: Counts | undefined, choices: FeatureChoices): Feature {
  const { column, type, kind, moments, timeOfDay } = profile;
  if (isCategory(profile)) return categoryFeature(column, counts as Counts, choices);
  if (moments) return measuredFeature(column, moments, timeOfDay);
  if (kind === 'empty') return { kind: 'oneHot', column, vocabulary: [] };
  return { kind: 'list', column, width: widthOf(type) as number };
}

function categoryFeature(column: string, counts: Counts, { embed, maxCategories }: FeatureChoices): Feature {
  const embeds =
    typeof embed === 'boolean'
      ? embed && counts.byKey.size > Math.min(EMBED_ABOVE, maxCategories)
      : embed.includes(column);
  if (embeds) return { kind: 'embedding', column, vocabulary: vocabularyOf(counts) };
  const vocabulary = vocabularyOf(counts, { maxSize: maxCategories });
  const rare = vocabulary.reduce((rows, key) => rows - (counts.byKey.get(key) as number), counts.present);
  return {
    kind: 'oneHot',
    column,
    vocabulary,
    ...(rare > 0 && { rareShare: rare / (counts.present + counts.missing) }),
  };
}

function measuredFeature(column: string, moments: Moments, timeOfDay: Moments | undefined): Feature {
  // An indicator that is never 1 in training has untrained weights, so only columns with missing values get one.
  const scale = { column, mean: meanOf(moments), deviation: deviationOf(moments), indicator: moments.missing > 0 };
  if (!timeOfDay) return { kind: 'number', ...scale };
  // For the same reason, a cycle is used only if the data nearly spans it. Later dates would fall on unseen phases.
  const spansCycle = (cycle: Cycle): boolean => moments.max - moments.min >= 0.85 * CYCLE_MS[cycle];
  const cycles = (['year', 'week', 'day'] as const).filter(
    (cycle) => spansCycle(cycle) && (cycle !== 'day' || timeOfDay.min < timeOfDay.max),
  );
  return { kind: 'date', ...scale, cycles };
}
