/** What a report says about the finished model. Scores cover all rows, and the plots a bounded sample. */
import { kindOf, typesOf } from '../../../shards/features/columns/kind.ts';
import type { XShards } from '../../../shards/xshards.ts';
import { ConfusionMatrix } from '../../metrics/confusion.ts';
import { logistic } from '../../metrics/labels.ts';
import { confusionIn } from '../../summary/page/confusion.ts';
import type { Findings, TwoClassCurves } from '../../summary/page/view.ts';
import type { EstimatorSettings } from '../settings.ts';
import { baselineScores, describeBaseline } from './baseline.ts';
import { importanceOn } from './importance.ts';
import { NO_WARNINGS, type Output, outputsOn, type ScoringModel, type Subject, withSample } from './sample.ts';
import { type Outcome, twoClassCurves } from './two-classes.ts';

const MAX_CLASSES = 1000;
const MAX_RESIDUALS = 1500;
const MAX_ROWS_IN_A_CURVE = 10_000;

export async function findingsOn(
  data: XShards,
  estimator: ScoringModel,
  settings: EstimatorSettings,
): Promise<Findings> {
  const { model, encoder, losses = [], metrics, columns, threshold } = settings;
  const [{ shape }, ...otherOutputs] = model.outputs;
  const width = shape.length === 2 && otherOutputs.length === 0 ? (shape[1] ?? Infinity) : Infinity;
  const labels = encoder ? [encoder.labelCol] : (columns.labelCols ?? []).flat();
  const classifies = encoder ? encoder.task === 'classification' : /crossentropy/i.test(String(losses[0]));
  const hasOneClassEach = classifies && (encoder !== undefined || width === 1 || losses[0] !== 'binaryCrossentropy');
  const addsMatrix =
    hasOneClassEach && width <= MAX_CLASSES && !metrics.some((metric) => metric instanceof ConfusionMatrix);

  const scores = await estimator.evaluate(data, {
    ...NO_WARNINGS,
    metrics: addsMatrix ? [...metrics, new ConfusionMatrix()] : metrics,
  });
  const found = {
    scores,
    label: labels.join(', ') || undefined,
    decision: threshold === undefined ? undefined : { threshold, positiveClass: positiveClassOf(settings) },
    confusion: confusionIn(scores, encoder?.classes.map(String)),
  };
  const isQuantity = !classifies && width === 1;
  if (labels.length !== 1 || width === Infinity || !(hasOneClassEach || isQuantity)) return found;

  const subject = { data, label: labels[0], estimator, settings };
  const labelled = (await settings.pipeline?.transformFor(data, labels)) ?? data;
  try {
    const labelType = typesOf(labelled.schema).get(subject.label);
    if (!encoder && !(labelType && ['number', 'boolean'].includes(kindOf(labelType)))) return found;
    const form = { width, oneHot: width > 1 && losses[0] !== 'sparseCategoricalCrossentropy' };
    return {
      ...found,
      baseline: encoder && {
        scores: await baselineScores(encoder, labelled, metrics, form),
        description: describeBaseline(encoder),
      },
      residuals: isQuantity
        ? { label: subject.label, points: await outcomesOf(subject, MAX_RESIDUALS, Number) }
        : undefined,
      curves: classifies && width <= 2 ? await curvesOf(subject) : undefined,
      importance: await importanceOn(subject, classifies, width),
    };
  } finally {
    if (labelled !== data) await labelled.uncache();
  }
}

async function curvesOf(subject: Subject): Promise<TwoClassCurves | undefined> {
  const { fromLogits } = subject.settings;
  const probabilityIn = (output: Output): number => {
    if (typeof output === 'number') return fromLogits ? logistic(output) : output;
    return fromLogits ? logistic(output[1] - output[0]) : output[1];
  };
  const outcomes = await outcomesOf(subject, MAX_ROWS_IN_A_CURVE, probabilityIn);
  // A smoothed label counts as the nearer class.
  const rounded = outcomes.map(({ actual, predicted }) => ({ actual: Math.round(actual), predicted }));
  return twoClassCurves(rounded, positiveClassOf(subject.settings));
}

function positiveClassOf({ encoder }: EstimatorSettings): string {
  return String(encoder?.classes[1] ?? 1);
}

function outcomesOf(subject: Subject, rows: number, read: (output: Output) => number): Promise<Outcome[]> {
  return withSample(subject, rows, async (sample, labels) => {
    const outputs = await outputsOn(sample, subject.estimator);
    return outputs.map((output, row) => ({ actual: labels[row], predicted: read(output) }));
  });
}
