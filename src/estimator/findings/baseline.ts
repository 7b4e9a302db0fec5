/** The baseline: the scores of always predicting the mean training label, or the frequency of each class. */
import { valuesOf } from '../../../shards/arrow/values.ts';
import type { TabularEncoder } from '../../../shards/features/tabular-encoder.ts';
import type { XShards } from '../../../shards/xshards.ts';
import { Loss } from '../../metrics/errors.ts';
import { logit } from '../../metrics/labels.ts';
import type { Metric } from '../../metrics/metric.ts';
import { describeMetric, resolveMetric } from '../../metrics/resolve.ts';
import type { Scores } from '../../summary/events.ts';
import { figure } from '../../summary/wording.ts';
import type { MetricList } from '../options.ts';
import { labelsIn } from './sample.ts';

const VALUES_IN_A_BATCH = 1 << 18;

/** The form of output and labels that the metrics were chosen for. */
export interface OutputForm {
  readonly width: number;
  readonly oneHot: boolean;
}

/** Streams only the labels to the driver, in batches. The loss is left out, since a model's may be any function. */
export async function baselineScores(
  encoder: TabularEncoder,
  data: XShards,
  list: MetricList,
  { width, oneHot }: OutputForm = { width: encoder.classes.length > 2 ? encoder.classes.length : 1, oneHot: false },
): Promise<Scores> {
  const metrics = list.map((metric) => resolveMetric(metric)).filter((metric) => !(metric instanceof Loss));
  const groupCols = metrics.flatMap(({ groupCol }) => groupCol ?? []);
  const batchRows = Math.min(await data.count(), Math.ceil(VALUES_IN_A_BATCH / width));
  const answers = metrics.map((metric) => repeated(answerFor(metric, encoder, width), batchRows));
  const tallies = metrics.map((metric) => metric.empty());
  const groupIds = new Map<string, number>();
  const groupId = (value: unknown): number => {
    if (!groupIds.has(String(value))) groupIds.set(String(value), groupIds.size);
    return groupIds.get(String(value)) as number;
  };

  const needed = await data.select([...new Set([encoder.labelCol, ...groupCols])]);
  try {
    for await (const table of needed.batches(batchRows)) {
      const given = labelsIn(table, encoder.labelCol, encoder);
      const labels = oneHot ? oneHotRows(given, width) : Float32Array.from(given);
      for (const [index, metric] of metrics.entries()) {
        const group = metric.groupCol === undefined ? undefined : table.getChild(metric.groupCol);
        tallies[index] = metric.add(tallies[index], {
          rows: table.numRows,
          predictions: answers[index].subarray(0, table.numRows * width),
          labels,
          classes: width,
          // A custom metric may read the losses.
          losses: new Float32Array(table.numRows).fill(Number.NaN),
          groups: group ? Float64Array.from(group.data.flatMap(valuesOf), groupId) : undefined,
          fromLogits: false,
        });
      }
    }
  } finally {
    await needed.uncache();
  }
  return Object.fromEntries(metrics.map((metric, index) => [metric.name, metric.result(tallies[index])]));
}

export function describeBaseline({ target, classes, classCounts }: TabularEncoder): string {
  const commonest = classCounts.indexOf(classCounts.reduce((most, count) => Math.max(most, count), 0));
  return `The baseline always answers ${target ? `the mean, ${figure(target.mean)}` : `"${classes[commonest]}"`}.`;
}

function answerFor(metric: Metric, { target, classCounts }: TabularEncoder, width: number): number[] {
  if (target) return [target.mean];
  const rows = classCounts.reduce((total, count) => total + count);
  const shares = classCounts.slice(-width).map((count) => count / rows);
  const readsLogits = Object(describeMetric(metric)?.options).fromLogits;
  return readsLogits ? shares.map(width === 1 ? logit : Math.log) : shares;
}

function repeated(answer: readonly number[], rows: number): Float32Array {
  return new Float32Array(rows * answer.length).map((_, index) => answer[index % answer.length]);
}

function oneHotRows(classes: ArrayLike<number>, width: number): Float32Array {
  const rows = new Float32Array(classes.length * width);
  for (let row = 0; row < classes.length; row++) rows[row * width + classes[row]] = 1;
  return rows;
}
