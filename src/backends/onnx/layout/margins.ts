import type { Builder } from '../../../plan/builder.ts';
import type { BackendNode, Value } from '../../../plan/plan.ts';

/** Pads the last axes with zeros, one axis for each entry of the lists. A negative margin crops instead. */
export function withMargins(
  builder: Builder<BackendNode>,
  x: Value,
  before: readonly number[],
  after: readonly number[],
): Value {
  const leading = x.shape.slice(0, -before.length);
  const axes = before.map((_, index) => leading.length + index);
  let result = x;
  if ([...before, ...after].some((margin) => margin < 0)) {
    const starts = before.map((margin) => Math.max(-margin, 0));
    const ends = after.map((margin, index) => x.shape[axes[index]] + Math.min(margin, 0));
    const kept = ends.map((end, index) => end - starts[index]);
    result = builder.slice(x, [...leading.map(() => 0), ...starts], [...leading, ...kept]);
  }
  if (![...before, ...after].some((margin) => margin > 0)) return result;
  const [front, back] = [before, after].map((margins) => [...leading.map(() => 0), ...positive(margins)]);
  return builder.pad(result, front, back);
}

export function positive(margins: readonly number[]): number[] {
  return margins.map((margin) => Math.max(margin, 0));
}

export function negated(margins: readonly number[]): number[] {
  return margins.map((margin) => 0 - margin);
}
