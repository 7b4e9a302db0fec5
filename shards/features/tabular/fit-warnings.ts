/** The warnings of `TabularEncoder.fit`: one for each kind of problem, however many columns it affects. */

import { parseStrictly } from '../columns/from-text.ts';
import { kindOf } from '../columns/kind.ts';
import { quote, quoteAll } from '../faults.ts';
import { distinctOf } from '../statistics/counts.ts';
import type { Warning } from '../warnings.ts';
import { FEW_VALUES, type Profile } from './fit-profiles.ts';
import { isFreeText } from './fit-text.ts';
import type { Ignored, Label, TabularState } from './state.ts';

const MAX_GROUPS_SHOWN = 3;

export const IGNORED_AS: Record<Ignored['reason'], string> = {
  id: 'an id, a row number or free text',
  constant: 'a constant',
  empty: 'empty',
  type: 'of a type that cannot be encoded',
  weight: 'the sample weight',
};

/** Removes differences of case, spacing and Unicode form. */
export function normalisedText(text: string): string {
  return text
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[\s\p{Cf}]/gu, '');
}

export function fitWarnings(
  state: TabularState,
  profiles: readonly Profile[],
  leaks: readonly string[],
  givenTask: Label['task'] | undefined,
): Warning[] {
  const messages: [Warning['kind'], string | undefined][] = [
    ['ignoredColumns', describeIgnored(state.ignored, profiles)],
    ['numbersAsText', describeStrayWords(profiles)],
    ['numbersAsText', describeLikelyCodes(profiles, state)],
    ['numbersAsText', givenTask ? undefined : describeNumericClasses(state.label)],
    ['similarClasses', describeSimilarClasses(state.label)],
    ['labelLeak', describeLeaks(leaks, state.label)],
  ];
  return messages.flatMap(([kind, message]) => (message ? [{ kind, message }] : []));
}

function describeIgnored(ignored: readonly Ignored[], profiles: readonly Profile[]): string | undefined {
  if (ignored.length === 0) return undefined;
  const groups = Object.entries(IGNORED_AS).flatMap(([reason, why]) => {
    const columns = ignored.filter((each) => each.reason === reason).map(({ column }) => column);
    return columns.length > 0 ? `${quoteAll(columns)} (${why})` : [];
  });
  const convert = ignored.some(({ reason }) => reason === 'type')
    ? ' A feature must be a number, boolean, date, text, or list of numbers with one length and no missing value.'
    : '';
  const left = new Set(ignored.map(({ column }) => column));
  const texts = profiles
    .filter((profile) => left.has(profile.column) && isFreeText(profile))
    .map(({ column }) => column);
  const words = texts.length > 0 ? ` To learn from the words in ${quoteAll(texts)}, give \`text: true\`.` : '';
  return (
    `The encoder leaves out ${groups.join('; ')}.${convert}${words} ` +
    'Name a column in `featureCols` to keep it, or in `excludeCols` to leave it out without this warning.'
  );
}

function describeStrayWords(profiles: readonly Profile[]): string | undefined {
  const mixed = profiles.filter(({ strayWord }) => strayWord !== undefined);
  if (mixed.length === 0) return undefined;
  return (
    `The numbers in ${quoteAll(mixed.map(({ column }) => column))} are taken for text, because of words such as ` +
    `${quote(mixed[0].strayWord as string)}. Make those null, with the reader's \`nullValues\`, or name the column in \`categoricalCols\`.`
  );
}

/** Postal and product codes have a fixed length of several digits, and repeat. */
function describeLikelyCodes(profiles: readonly Profile[], { features }: TabularState): string | undefined {
  const quantities = new Set(features.filter(({ kind }) => kind === 'number').map(({ column }) => column));
  const codes = profiles.filter(({ column, type, moments, counts }) => {
    if (!quantities.has(column) || kindOf(type) !== 'text' || !moments?.allWhole || !counts) return false;
    const { min, max, count } = moments;
    return min >= 100 && String(min).length === String(max).length && 2 * distinctOf(counts) <= count;
  });
  if (codes.length === 0) return undefined;
  return (
    `The digits in ${quoteAll(codes.map(({ column }) => column))} are text, and are read as quantities. ` +
    'Name a column of codes in `categoricalCols`, and convert any other to numbers with withColumn.'
  );
}

function describeSimilarClasses(label: Label): string | undefined {
  if (label.task === 'regression') return undefined;
  const spellings = new Map<string, string[]>();
  for (const name of label.classes) {
    const key = normalisedText(name);
    if (!spellings.has(key)) spellings.set(key, []);
    spellings.get(key)?.push(name);
  }
  const groups = [...spellings.values()].filter(({ length }) => length > 1).map(quoteAll);
  if (groups.length === 0) return undefined;
  const more = groups.length > MAX_GROUPS_SHOWN ? `; and ${groups.length - MAX_GROUPS_SHOWN} more such groups` : '';
  return (
    `Label column "${label.column}" has classes that differ only in case or spacing: ` +
    `${groups.slice(0, MAX_GROUPS_SHOWN).join('; ')}${more}. Each is learnt as a class of its own. If they mean the same, spell them alike.`
  );
}

function describeLeaks(leaks: readonly string[], label: Label): string | undefined {
  if (leaks.length === 0) return undefined;
  return (
    `${leaks.length > 1 ? 'Each of the columns' : 'Column'} ${quoteAll(leaks)} alone predicts "${label.column}" almost perfectly. ` +
    'If it is derived from the label, or not known when you predict, the scores mean nothing: name it in `excludeCols`.'
  );
}

function describeNumericClasses(label: Label): string | undefined {
  if (label.task === 'regression' || label.classes.length <= FEW_VALUES) return undefined;
  if (label.classes.some((name) => parseStrictly(name, 'number') === undefined)) return undefined;
  return (
    `Label column "${label.column}" holds numbers as text, which are taken for ${label.classes.length} classes. ` +
    "Give `task: 'regression'` if they are a quantity, or `task: 'classification'` if they are codes."
  );
}
