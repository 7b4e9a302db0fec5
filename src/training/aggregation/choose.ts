import type { Aggregation } from './contract.ts';
import { gradientSumming } from './gradient-summing.ts';
import { modelAveraging } from './model-averaging.ts';

/** The options of a fit that choose its aggregation. */
export interface AggregationOptions {
  readonly averageEvery?: number;
}

export function aggregationFor({ averageEvery }: AggregationOptions = {}): Aggregation {
  return averageEvery === undefined ? gradientSumming : modelAveraging(averageEvery);
}
