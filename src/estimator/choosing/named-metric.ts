import type { Metric } from '../../metrics/metric.ts';
import { type EstimatorSettings, metricsFor } from '../settings.ts';

/** A name means the estimator's own metric of that name, with its options, before it means a built-in one. */
export function namedMetric(settings: EstimatorSettings, metric: Metric | string): Metric {
  return settings.metrics.find(({ name }) => name === metric) ?? metricsFor(settings, [metric])[0];
}
