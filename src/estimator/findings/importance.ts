/**
 * Permutation importance, cheap enough for a report. `Estimator.importance` makes a pass for each column, and each pass
 * has a fixed cost. Here, copies of a sample with one column shuffled in each go through the model in one pass.
 */
import type { Table } from 'apache-arrow';
import { columnsOf, tableOf } from '../../../shards/arrow/table.ts';
import { takeData } from '../../../shards/arrow/take.ts';
import { permutation } from '../../../shards/core/random.ts';
import { fromTable } from '../../../shards/sources/memory.ts';
import { XShards } from '../../../shards/xshards.ts';
import { logistic } from '../../metrics/labels.ts';
import { spreadOf } from '../../metrics/spread.ts';
import type { Importance } from '../../summary/page/view.ts';
import { encodingOf, rawColumnsOf } from '../encoding.ts';
import { type Output, outputsOn, type Subject, withSample } from './sample.ts';

/** Limits on all the copies together. A value is a number, or a character of text. */
const MAX_ROWS = 12_000;
const MAX_VALUES = 1_000_000;
/** A smaller sample would show little but noise. */
const MIN_ROWS = 30;
const MAX_REPEATS = 5;
const MIN_PROBABILITY = 1e-7;

/** Undefined with a single column, and empty if rows are too wide for a useful sample. `width` counts output units. */
export async function importanceOn(
  subject: Subject,
  classifies: boolean,
  width: number,
): Promise<Importance | undefined> {
  const { data, estimator, settings } = subject;
  const columns = rawColumnsOf(encodingOf(settings));
  if (columns.length < 2) return undefined;
  const room = Math.min(MAX_ROWS, MAX_VALUES / (width + (await valuesInARow(data))));
  const sampleRows = Math.floor(room / (columns.length + 1));
  const metric = classifies ? 'log loss' : 'mean absolute error';
  if (sampleRows < MIN_ROWS) return { metric, rows: 0, columns: [] };

  return withSample(subject, sampleRows, async (sample, labels) => {
    const rows = labels.length;
    const repeats = Math.max(1, Math.min(MAX_REPEATS, Math.floor((room / rows - 1) / columns.length)));
    const table = shuffledCopies(await sample.collect(), columns, repeats);
    const copies = XShards.wrap(await fromTable(data.lineage.driver, table, 1));
    const outputs = await outputsOn(copies, estimator).finally(() => copies.uncache());
    // On a small sample, a loss is less noisy than accuracy.
    const errors = outputs.map((output, at) =>
      classifies
        ? logLoss(output, labels[at % rows], settings.fromLogits)
        : Math.abs(Number(output) - labels[at % rows]),
    );
    if (!errors.every(Number.isFinite)) return undefined;

    const importances = columns.map((column, index) => {
      const degradations = errors.slice(0, rows).map((intact, row) => {
        let degradation = 0;
        for (let repeat = 0; repeat < repeats; repeat++)
          degradation += errors[copyOf(index, repeat, repeats) * rows + row] - intact;
        return degradation / repeats;
      });
      const { mean, deviation } = spreadOf(degradations);
      return { column, importance: mean, standardError: deviation / Math.sqrt(rows) };
    });
    return { metric, rows, columns: importances };
  });
}

/** The index of the copy for this column and repeat. Copy 0 is unshuffled. */
function copyOf(column: number, repeat: number, repeats: number): number {
  return 1 + column * repeats + repeat;
}

function shuffledCopies(sample: Table, columns: readonly string[], repeats: number): Table {
  const rows = sample.numRows;
  const intact = new Uint32Array(copyOf(columns.length, 0, repeats) * rows).map((_, at) => at % rows);
  const shuffles = Array.from({ length: repeats }, (_, seed) => intact.slice(0, rows).map(permutation(seed, rows)));
  return tableOf(
    columnsOf(sample).map(([name, values]) => {
      const [order, index] = [intact.slice(), columns.indexOf(name)];
      for (const [repeat, shuffle] of shuffles.entries()) {
        if (index >= 0) order.set(shuffle, copyOf(index, repeat, repeats) * rows);
      }
      return [name, takeData(values, order)];
    }),
  );
}

async function valuesInARow(data: XShards): Promise<number> {
  const rows = await data.head(20);
  const cells = rows.flatMap((row) => Object.values(row));
  return cells.reduce((total: number, cell) => total + (Object(cell).length ?? 1), 0) / rows.length;
}

function logLoss(output: Output, label: number, fromLogits: boolean): number {
  const surprise = (probability: number): number => -Math.log(Math.max(probability, MIN_PROBABILITY));
  if (typeof output === 'number') {
    const positive = fromLogits ? logistic(output) : output;
    return label * surprise(positive) + (1 - label) * surprise(1 - positive);
  }
  if (!fromLogits) return surprise(output[label]);
  return surprise(1 / output.reduce((total, logit) => total + Math.exp(logit - output[label]), 0));
}
