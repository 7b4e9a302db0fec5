import { SHAPE_COUNT } from './forms.ts';
import type { Example } from './place.ts';

/** What some rows show about a column. Evidence from any split of the rows merges to the same whole. */
export interface Evidence {
  /** By shape. After the first of its shape, a number may count as another shape of number, and a date likewise. */
  readonly counts: Float64Array;
  /** The first value of each shape. */
  readonly examples: (Example | undefined)[];
  /** The first use of each marker that may stand for a missing value. */
  readonly markers: Map<string, Example>;
  /** Whether some text is not a short code in capitals, among which NA would be Namibia or North America. */
  prose: boolean;
  /** The first value that the type the user chose cannot hold. */
  misfit?: Example;
}

export function noEvidence(): Evidence {
  return { counts: new Float64Array(SHAPE_COUNT), examples: [], markers: new Map(), prose: false };
}

/** `parts` are in row order. */
export function mergeEvidence(parts: readonly Evidence[]): Evidence {
  const whole = noEvidence();
  for (const { counts, examples, markers, prose, misfit } of parts) {
    for (const [shape, count] of counts.entries()) {
      whole.counts[shape] += count;
      whole.examples[shape] ??= examples[shape];
    }
    for (const [marker, example] of markers) if (!whole.markers.has(marker)) whole.markers.set(marker, example);
    whole.prose ||= prose;
    whole.misfit ??= misfit;
  }
  return whole;
}
