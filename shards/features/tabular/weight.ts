import { binCountOf, featureLayoutOf, slotNamesOf } from './layout.ts';
import type { TabularState } from './state.ts';

/**
 * Removes the sample weight column from the features. The model was built for the encoder's width before the weight was
 * named, so the column's slots remain and hold 0. Returns undefined if the column is not encoded as a number.
 */
export function withoutWeight(state: TabularState, column: string): TabularState | undefined {
  const { numeric } = featureLayoutOf(state);
  const position = numeric.findIndex((part) => part.column === column && part.kind === 'number');
  if (position < 0) return undefined;
  const at = numeric.slice(0, position).flatMap(slotNamesOf).length;
  const [width, binCount] = [slotNamesOf(numeric[position]).length, binCountOf(numeric[position])];
  const blanks = [...(state.blanks ?? []), { column, at, width, ...(binCount && { binCount }) }];
  return {
    ...state,
    features: state.features.filter((feature) => feature.column !== column),
    ignored: [...state.ignored, { column, reason: 'weight' }],
    blanks: blanks.sort((a, b) => a.at - b.at),
  };
}
