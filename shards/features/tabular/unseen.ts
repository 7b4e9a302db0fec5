/** Warns when many rows hold categories that the encoder was not fitted on. */
import { closestName } from '../../../src/options/closest-name.ts';
import type { XShards } from '../../xshards.ts';
import { summarise } from '../distributed.ts';
import { quote } from '../faults.ts';
import { vocabularyOf } from '../statistics/counts.ts';
import type { Warning } from '../warnings.ts';
import { normalisedText } from './fit-warnings.ts';
import { withFormats } from './reading.ts';
import type { TabularState } from './state.ts';

/** The share of unseen rows that triggers a warning, over the share that was too rare for a slot when fitted. */
const LARGE_SHARE = 0.2;
/** A much lower threshold for known values in another case or spacing, which are almost surely mistakes. */
const RESPELLED_SHARE = 0.01;
const MAX_COLUMNS_SHOWN = 3;
/** Edit distance is quadratic, so suggestions use only the most frequent values, and only for short text. */
const MAX_CANDIDATES = 10_000;
const MAX_COMPARED_LENGTH = 100;

/** `unlisted` optionally gives each column's count of unseen or missing rows, which saves scanning most columns. */
export async function unseenWarnings(
  data: XShards,
  state: TabularState,
  unlisted?: ReadonlyMap<string, number>,
): Promise<Warning[]> {
  const { rows } = data.lineage;
  const excessOf = (count: number, { rareShare = 0 }: { column: string; rareShare?: number }): number =>
    count / rows - rareShare;
  const suspects = withFormats(
    state,
    state.features.filter((feature) => 'vocabulary' in feature),
  ).filter((feature) => excessOf(unlisted?.get(feature.column) ?? rows, feature) >= RESPELLED_SHARE);
  const unseen = await summarise(
    data,
    suspects.map((feature) => ({ ...feature, name: 'unseen' })),
  );

  const findings = suspects.flatMap((feature, index) => {
    const { present, byKey } = unseen[index];
    if (excessOf(present, feature) < RESPELLED_SHARE) return [];
    const known = feature.vocabulary.slice(0, MAX_CANDIDATES);
    const byFolded = new Map(known.toReversed().map((key) => [normalisedText(key), key]));
    const values = vocabularyOf(unseen[index]);
    const respelled = values.filter((value) => byFolded.has(normalisedText(value)));
    const respelledRows = respelled.reduce((sum, value) => sum + (byKey.get(value) as number), 0);
    if (excessOf(present, feature) < LARGE_SHARE && excessOf(respelledRows, feature) < RESPELLED_SHARE) return [];
    const example = respelled[0] ?? values[0];
    // A number is not a misspelling of another number.
    const mayBeMisspelt = example.length <= MAX_COMPARED_LENGTH && Number.isNaN(Number(example));
    const suggestion =
      byFolded.get(normalisedText(example)) ?? (mayBeMisspelt ? closestName(example, known) : undefined);
    const hint = suggestion === undefined ? '' : ` (the nearest known value is ${quote(suggestion)})`;
    const text = `"${feature.column}" in ${Math.round((100 * present) / rows)}% of the rows, such as ${quote(example)}${hint}`;
    return [{ present, text }];
  });
  if (findings.length === 0) return [];
  const shown = findings.sort((a, b) => b.present - a.present).slice(0, MAX_COLUMNS_SHOWN);
  const more = findings.length > shown.length ? `; and in ${findings.length - shown.length} more columns` : '';
  const message =
    `The encoder has not seen the values of column ${shown.map(({ text }) => text).join('; of ')}${more}. ` +
    'The model takes them for missing. Spell them as in the training data, or train on data that has them.';
  return [{ kind: 'unseenValues', message }];
}
