/** How an estimator's pipeline, encoder and named columns together turn raw rows into tensors. */

import type { LayersModel } from '@tensorflow/tfjs';
import { type ModelContext, meaningsOf } from '../../shards/features/meanings.ts';
import {
  columnsMadeBy,
  type Encoding,
  featureColsOf,
  routeTo,
  stepsOfEncoder,
} from '../../shards/features/pipeline/encoding.ts';
import { Pipeline } from '../../shards/features/pipeline.ts';
import { expectationsOf } from '../../shards/features/tabular/reading.ts';
import type { DataReading } from '../../shards/features/tabular/reading-state.ts';
import { readingOf } from '../../shards/features/tabular/remember.ts';
import type { TabularEncoder } from '../../shards/features/tabular-encoder.ts';
import type { Expectations } from '../../shards/readers/text/expected.ts';
import type { XShards } from '../../shards/xshards.ts';
import type { DataOptions } from './options.ts';
import type { EstimatorSettings, FittedColumns } from './settings.ts';

type NamedColumns = Pick<DataOptions, 'featureCols' | 'labelCols'>;

/** The encoder that the user sees: the pipeline, if there is one, ending in the `TabularEncoder` that is in use. */
export function wholeEncoder({ pipeline, encoder }: EstimatorSettings): TabularEncoder | Pipeline | undefined {
  if (!pipeline || !encoder || encoder === pipeline.tabular) return pipeline ?? encoder;
  return new Pipeline(pipeline.steps.with(-1, encoder));
}

/** Columns in `named` override those of the last fit. */
export function encodingOf({ pipeline, encoder, columns }: EstimatorSettings, named: NamedColumns = {}): Encoding {
  const { featureCols = columns.featureCols, labelCols = columns.labelCols } = named;
  const encoding = { steps: stepsOfEncoder(pipeline?.state).steps, tabular: encoder?.state, featureCols, labelCols };
  return { ...encoding, featureCols: featureColsOf(encoding) };
}

/** The columns that the model's tensors are made from, once the steps have run. */
export function modelColumns({ tabular, featureCols = [], labelCols = [] }: Encoding, withLabels: boolean): string[] {
  const features = tabular?.features.map(({ column }) => column) ?? featureCols.flat();
  return withLabels ? [...features, ...(tabular ? [tabular.label.column] : labelCols.flat())] : features;
}

/** The columns of the data that the model's tensors come from, before any step has run. */
export function rawColumnsOf(encoding: Encoding, withLabels = false): string[] {
  const wanted = modelColumns(encoding, withLabels).map((column) => ({ column }));
  return [...new Set(routeTo(encoding.steps, wanted).sources.map(({ column }) => column))];
}

/**
 * Metrics must group rows by raw values, since an indexer gives all unseen users the same id. So a group column that
 * the pipeline overwrites is kept under another name.
 */
export async function withRawGroups(
  raw: XShards,
  piped: XShards,
  { steps }: Encoding,
  groupCols: readonly string[],
): Promise<{ data: XShards; groupCols: string[] }> {
  const made = columnsMadeBy(steps);
  const replaced = groupCols.filter((column) => made.includes(column) && raw.schema.names.includes(column));
  const names = new Map(replaced.map((column) => [column, `${column} (raw)`]));
  const data =
    replaced.length === 0
      ? piped
      : await piped.zip(await (await raw.select(replaced)).rename(Object.fromEntries(names)));
  return { data, groupCols: groupCols.map((column) => names.get(column) ?? column) };
}

/** What an estimator remembers of the columns of a fit. */
export function fittedColumns(settings: EstimatorSettings, data: XShards, named: FittedColumns): FittedColumns {
  const encoding = encodingOf(settings, named);
  const { steps, featureCols, labelCols } = encoding;
  if (!featureCols && steps.length === 0) return { labelCols };
  return { featureCols, labelCols, reading: readingOf(data, rawColumnsOf(encoding, true)) };
}

/** How to parse new files for this estimator. A column that a pipeline step replaces is parsed as the step's input. */
export function expectationsFor(settings: EstimatorSettings): Expectations | undefined {
  const { encoder, columns } = settings;
  const afterSteps = encoder?.expectations ?? expectationsOfColumns(columns);
  const made = new Set(columnsMadeBy(encodingOf(settings).steps));
  if (!afterSteps || made.size === 0) return afterSteps;
  const raw = expectationsOf(columns.reading ?? { inputs: [] }, { measured: [], lists: [], labels: [] });
  return {
    ...afterSteps,
    columns: new Map([...raw.columns, ...[...afterSteps.columns].filter(([column]) => !made.has(column))]),
    lists: afterSteps.lists.filter((column) => !made.has(column)),
  };
}

function expectationsOfColumns({ featureCols, labelCols = [], reading }: FittedColumns): Expectations | undefined {
  if (featureCols === undefined) return undefined;
  const features = featureCols.flat();
  const scalars = new Set(reading?.inputs.map(({ column }) => column));
  const lists = features.filter((column) => !scalars.has(column));
  return expectationsOf(reading ?? { inputs: [] }, { measured: features, lists, labels: labelCols.flat() });
}

/** Infers a raw list column's width from what the other columns leave of its input. `reading` names the scalars. */
export function modelContextOf(
  encoding: Encoding,
  model: LayersModel,
  reading?: DataReading,
  inputShapes?: readonly (readonly number[])[],
): ModelContext {
  const counts = { inputCount: model.inputs.length, outputCount: model.outputs.length };
  if (encoding.tabular) return counts;
  const known = new Set([...columnsMadeBy(encoding.steps), ...(reading?.inputs.map(({ column }) => column) ?? [])]);
  const listWidths = meaningsOf(encoding, counts).inputs.flatMap(({ slots }, index): [string, number][] => {
    const shape: readonly (number | null)[] = inputShapes?.[index] ?? model.inputs[index]?.shape.slice(1) ?? [];
    const spare = shape.reduce((size: number, length) => size * (length ?? 1), 1) - slots.length;
    const open = slots.filter(({ column }) => !known.has(column));
    return spare > 0 && open.length === 1 ? [[open[0].column, spare + 1]] : [];
  });
  return { ...counts, listWidths: new Map(listWidths) };
}
