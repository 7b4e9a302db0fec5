/** A built-in metric is sent as its settings, and a user's metric as its methods' source and its plain fields. */

import type { ShippedFunction } from '../cluster/functions/contract.ts';
import { reviveFunction } from '../cluster/functions/revive.ts';
import { shipFunction } from '../cluster/functions/ship.ts';
import type { Metric } from '../metrics/metric.ts';
import { describeMetric, type MetricSpec, metricFromSpec } from '../metrics/resolve.ts';
import type { BoundMetric } from './tallies.ts';

export interface ShippedMetric extends Omit<BoundMetric, 'metric'> {
  readonly spec?: MetricSpec;
  readonly fields?: Record<string, unknown>;
  readonly methods?: Record<string, ShippedFunction>;
}

// These run only on the driver, so they may use values that cannot be shipped.
const STAYS_ON_DRIVER = new Set(['constructor', 'merge', 'result']);

export function shipMetric({ metric, ...binding }: BoundMetric): ShippedMetric {
  const spec = describeMetric(metric);
  if (spec) return { ...binding, spec };
  const fields: Record<string, unknown> = {};
  const methods: Record<string, ShippedFunction> = {};
  for (let owner: object = metric; owner && owner !== Object.prototype; owner = Object.getPrototypeOf(owner)) {
    for (const name of Object.getOwnPropertyNames(owner)) {
      if (STAYS_ON_DRIVER.has(name)) continue;
      const value = Reflect.get(metric, name);
      if (typeof value === 'function') methods[name] = shipFunction(value, `${name}() of metric "${metric.name}"`);
      else fields[name] = value;
    }
  }
  return { ...binding, fields, methods };
}

export function reviveMetric({ spec, fields, methods = {}, ...binding }: ShippedMetric): BoundMetric {
  if (spec) return { ...binding, metric: metricFromSpec(spec) };
  const revived = Object.entries(methods).map(([name, shipped]) => [name, reviveFunction(shipped)]);
  return { ...binding, metric: { ...fields, ...Object.fromEntries(revived) } as Metric };
}
