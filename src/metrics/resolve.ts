import { inspect } from 'node:util';
import { closestName } from '../options/closest-name.ts';
import { registryOf } from '../options/registry.ts';
import * as all from './all.ts';
import { BuiltInMetric, type MetricSpec } from './built-in.ts';
import { CosineProximity } from './errors.ts';
import type { Metric } from './metric.ts';

export type { MetricSpec } from './built-in.ts';

// CosineProximity is not exported from the package, and can only be requested by name.
export const METRICS = registryOf<BuiltInMetric>({ ...all, CosineProximity });

const keepingName = (kind: string, names: string[], options = {}): [string, MetricSpec][] =>
  names.map((name) => [name.toLowerCase(), { kind, options: { name, ...options } }]);

/** By lower-case name: each class, and what tfjs calls the same thing. */
const NAMES = new Map<string, MetricSpec>([
  ...[...METRICS.keys()].map((kind): [string, MetricSpec] => [kind.toLowerCase(), { kind, options: {} }]),
  ['acc', { kind: 'Accuracy', options: {} }],
  ['ce', { kind: 'CrossEntropy', options: {} }],
  ['cosine', { kind: 'CosineProximity', options: {} }],
  ...keepingName('CategoricalAccuracy', ['sparseCategoricalAccuracy']),
  ...keepingName('CrossEntropy', ['categoricalCrossentropy', 'sparseCategoricalCrossentropy']),
  ...keepingName('CrossEntropy', ['binaryCrossentropy'], { multiLabel: true }),
  ...keepingName('MAE', ['meanAbsoluteError']),
  ...keepingName('MAPE', ['meanAbsolutePercentageError']),
  ...keepingName('MSE', ['meanSquaredError']),
  ...keepingName('R2', ['r2Score']),
]);

function fromName(name: string, loss?: string): Metric {
  const spec = NAMES.get(name.toLowerCase());
  if (!spec) {
    const guess = closestName(name, [...NAMES.keys()]);
    const advice = guess ? `Did you mean "${guess}"?` : `The metrics are ${[...METRICS.keys()].join(', ')}.`;
    throw new TypeError(`Unknown metric "${name}". ${advice}`);
  }
  // As in tfjs, these two names take their meaning from the loss.
  if (loss === 'binaryCrossentropy' && spec.options.name === undefined) {
    if (spec.kind === 'Accuracy') return new all.BinaryAccuracy({ name: 'accuracy' });
    if (spec.kind === 'CrossEntropy') return new all.CrossEntropy({ multiLabel: true });
  }
  return metricFromSpec(spec);
}

function checkOwnMetric(value: unknown): Metric {
  if (typeof value !== 'object' || value === null) {
    throw new TypeError(
      `A metric is an object such as new Accuracy() or a name such as 'accuracy', but this is ${inspect(value)}. ` +
        'Write your own as { name, higherIsBetter, empty, add, merge, result }.',
    );
  }
  const metric = value as Metric;
  const missing = [
    ...(typeof metric.name === 'string' && metric.name ? [] : ['a name']),
    ...(typeof metric.higherIsBetter === 'boolean' ? [] : ['higherIsBetter (true or false)']),
    ...(['empty', 'add', 'merge', 'result'] as const)
      .filter((method) => typeof metric[method] !== 'function')
      .map((method) => `${method}()`),
  ];
  if (missing.length === 0) return metric;
  throw new TypeError(`The metric ${metric.name ? `"${metric.name}" ` : ''}needs ${missing.join(', ')}.`);
}

/** Takes a metric or a name. `loss` is the name of the output's loss, if it has one. */
export function resolveMetric(value: Metric | string, loss?: string): Metric {
  return typeof value === 'string' ? fromName(value, loss) : checkOwnMetric(value);
}

/** JSON for a built-in metric. Undefined for a user's own, and for a subclass, whose methods JSON would lose. */
export function describeMetric(metric: Metric): MetricSpec | undefined {
  return metric instanceof BuiltInMetric && metric.constructor === METRICS.get(metric.spec.kind)
    ? metric.spec
    : undefined;
}

export function metricFromSpec({ kind, options }: MetricSpec): BuiltInMetric {
  const Class = METRICS.get(kind);
  if (Class) return new Class(options as never);
  throw new TypeError(`The saved metric "${kind}" is unknown to this version of shardfit. Upgrade shardfit.`);
}
