/** Regression metrics. Their sums are exact, so a large mean does not cause catastrophic cancellation. */
import { BuiltInMetric, defineMetric, type Scoring } from './built-in.ts';
import {
  addTo,
  asBigInt,
  type ExactSum,
  emptySum,
  exactMean,
  isFiniteSum,
  mergeSums,
  quotient,
  SCALE_BITS,
} from './exact-sum.ts';
import { caseCount, requireLabelEach } from './labels.ts';
import { mergeLists } from './mean.ts';
import type { MetricOptions } from './metric.ts';

/** For each output, the sums of p, y, p², y² and py, where p is the prediction and y the label. */
interface Moments {
  count: number;
  outputs: ExactSum[][];
}

/** Centred sums of squares and products, and the residual sum of squares, all times the same factor. */
interface Covariances {
  readonly predicted: bigint;
  readonly actual: bigint;
  readonly shared: bigint;
  readonly residual: bigint;
}

function covariancesOf(sums: ExactSum[], count: number): Covariances {
  const [p, y, pp, yy, py] = sums.map(asBigInt);
  const n = BigInt(count) << SCALE_BITS;
  return {
    predicted: n * pp - p * p,
    actual: n * yy - y * y,
    shared: n * py - p * y,
    residual: n * (pp + yy - 2n * py),
  };
}

function momentScoring(score: (covariances: Covariances) => number): Scoring<Moments> {
  return {
    empty: () => ({ count: 0, outputs: [] }),
    add(tally, batch) {
      requireLabelEach(batch);
      const { predictions, labels, classes } = batch;
      for (let output = 0; output < classes; output++) {
        tally.outputs[output] ??= Array.from({ length: 5 }, emptySum);
        const [p, y, pp, yy, py] = tally.outputs[output];
        for (let index = output; index < labels.length; index += classes) {
          // The product of two float32 values is exact in float64.
          addTo(p, predictions[index]);
          addTo(y, labels[index]);
          addTo(pp, predictions[index] * predictions[index]);
          addTo(yy, labels[index] * labels[index]);
          addTo(py, predictions[index] * labels[index]);
        }
      }
      tally.count += caseCount(batch);
    },
    merge: (a, b) => ({
      count: a.count + b.count,
      outputs: mergeLists(a.outputs, b.outputs, (left, right) => mergeLists(left, right, mergeSums)),
    }),
    result: ({ count, outputs }) =>
      exactMean(outputs.map((sums) => (sums.every(isFiniteSum) ? score(covariancesOf(sums, count)) : NaN))),
  };
}

/** The share of the labels' variance that is explained, averaged over outputs. Constant labels give 1 or 0. */
export class R2 extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineMetric('R2', {}, () => ({
    key: 'r2',
    higherIsBetter: true,
    scoring: momentScoring(({ actual, residual }) =>
      actual === 0n ? Number(residual === 0n) : quotient(actual - residual, actual),
    ),
  }));

  constructor(options: MetricOptions = {}) {
    super(R2.definition, options);
  }
}

/** The linear correlation of predictions and labels, averaged over outputs. NaN if either is constant. */
export class PearsonCorrelation extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineMetric('PearsonCorrelation', {}, () => ({
    key: 'pearsonCorrelation',
    higherIsBetter: true,
    scoring: momentScoring(
      ({ predicted, actual, shared }) =>
        (shared < 0n ? -1 : 1) * Math.sqrt(quotient(shared * shared, predicted * actual)),
    ),
  }));

  constructor(options: MetricOptions = {}) {
    super(PearsonCorrelation.definition, options);
  }
}
