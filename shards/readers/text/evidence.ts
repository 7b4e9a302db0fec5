import { FORM_COUNT } from './forms.ts';
import type { Example } from './position.ts';

/** What a set of rows shows about a column's type. Merging gives the same result however the rows were split. */
export interface Evidence {
  /**
   * Indexed by form. The totals of numbers and of dates are exact, but after a form's first value, later ones may be
   * counted under another form of number or date.
   */
  readonly counts: Float64Array;
  /** The first value of each form. */
  readonly examples: (Example | undefined)[];
  /** The first occurrence of each marker that may stand for a missing value. */
  readonly markers: Map<string, Example>;
  /** Whether some value is not a short code in capitals. Among such codes, NA would be Namibia or North America. */
  hasFreeText: boolean;
  /** The first value that does not fit the type that the user chose. */
  firstInvalid?: Example;
}

export function emptyEvidence(): Evidence {
  return { counts: new Float64Array(FORM_COUNT), examples: [], markers: new Map(), hasFreeText: false };
}

/** `parts` are in row order. */
export function mergeEvidence(parts: readonly Evidence[]): Evidence {
  const whole = emptyEvidence();
  for (const { counts, examples, markers, hasFreeText, firstInvalid } of parts) {
    for (const [form, count] of counts.entries()) {
      whole.counts[form] += count;
      whole.examples[form] ??= examples[form];
    }
    for (const [marker, example] of markers) if (!whole.markers.has(marker)) whole.markers.set(marker, example);
    whole.hasFreeText ||= hasFreeText;
    whole.firstInvalid ??= firstInvalid;
  }
  return whole;
}
