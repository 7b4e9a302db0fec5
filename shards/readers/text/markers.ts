/** The usual markers of missing values, where the user has named none. In text, one may just as well be a category. */
import type { Evidence } from './evidence.ts';
import { CLEAR_MARKERS, ValueForm } from './forms.ts';
import { type Example, type FileFault, quoted } from './place.ts';

/** The markers in a column of text that the file's numbers, dates or booleans use too. */
export function sharedMarkers({ markers, prose, counts }: Evidence, amongValues: ReadonlySet<string>): string[] {
  // Among codes in capitals, NA may be Namibia or North America.
  const mayBeCode = (marker: string): boolean => marker === 'NA' && !prose && counts[ValueForm.word] > 0;
  return [...markers.keys()].filter((marker) => amongValues.has(marker) && !mayBeCode(marker)).sort();
}

export interface TextColumn {
  readonly name: string;
  readonly nulls: readonly string[];
  readonly markers: Evidence['markers'];
}

/** One warning for each marker that stays text, but may have been meant as missing. */
export function markerWarnings(columns: readonly TextColumn[], amongValues: ReadonlySet<string>): FileFault[] {
  const doubts = new Map<string, { example: Example; names: string[] }>();
  for (const { name, nulls, markers } of columns) {
    for (const [marker, example] of markers) {
      if (nulls.includes(marker) || !(CLEAR_MARKERS.includes(marker) || amongValues.has(marker))) continue;
      if (!doubts.has(marker)) doubts.set(marker, { example, names: [] });
      doubts.get(marker)?.names.push(name);
    }
  }
  const option = (markers: Iterable<string>): string => `nullValues: [${[...markers].map(quoted).join(', ')}]`;
  return [...doubts.values()].map(({ example: { text, place }, names }) => {
    const where = `column "${names[0]}"${names.length > 1 ? ` and ${names.length - 1} more` : ''}`;
    const ifNot = amongValues.has(text) ? "set its `dtype` to 'string'" : option(amongValues);
    const advice = `If it marks a missing value, pass ${option(new Set([text, ...amongValues]))}; if not, ${ifNot}`;
    return { place, problem: `${quoted(text)} in ${where} is kept as text. ${advice}.` };
  });
}
