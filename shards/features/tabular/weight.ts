import { binCountOf, featureLayoutOf, slotNamesOf } from './layout.ts';
import type { TabularState } from './state.ts';

/**
 * The same encoder without the sample weight among its features. A model has been built for its width by the time that
 * the weight is named, so the column's slots stay, and hold 0. Undefined when the column is not encoded as a number.
 */
export function withoutWeight(state: TabularState, column: string): TabularState | undefined {
  const { numeric } = featureLayoutOf(state);
  const place = numeric.findIndex((part) => part.column === column && part.kind === 'number');
  if (place < 0) return undefined;
  const at = numeric.slice(0, place).flatMap(slotNamesOf).length;
  const [width, binCount] = [slotNamesOf(numeric[place]).length, binCountOf(numeric[place])];
  const blanks = [...(state.blanks ?? []), { column, at, width, ...(binCount && { binCount }) }];
  return {
    ...state,
    features: state.features.filter((feature) => feature.column !== column),
    ignored: [...state.ignored, { column, reason: 'weight' }],
    blanks: blanks.sort((a, b) => a.at - b.at),
  };
}
