/** How an estimator's pipeline, encoder and named columns together turn raw rows into tensors. */
import {
  columnsMadeBy,
  type Encoding,
  featureColsOf,
  routeTo,
  stepsOfEncoder,
} from '../../shards/features/pipeline/encoding.ts';
import { Pipeline } from '../../shards/features/pipeline.ts';
import type { TabularEncoder } from '../../shards/features/tabular-encoder.ts';
import type { XShards } from '../../shards/xshards.ts';
import type { DataOptions } from './options.ts';
import type { EstimatorSettings } from './settings.ts';

type NamedColumns = Pick<DataOptions, 'featureCols' | 'labelCols'>;

/** As the user knows it: the pipeline, ending in the `TabularEncoder` that is in use if it has one. */
export function wholeEncoder({ pipeline, encoder }: EstimatorSettings): TabularEncoder | Pipeline | undefined {
  if (!pipeline || !encoder || encoder === pipeline.tabular) return pipeline ?? encoder;
  return new Pipeline(pipeline.steps.with(-1, encoder));
}

/** The columns of one call replace those of the last fit. */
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

/** The columns of the data that the model's inputs come from, before any step has run. */
export function rawFeatureCols(encoding: Encoding): string[] {
  const features = modelColumns(encoding, false).map((column) => ({ column }));
  return [...new Set(routeTo(encoding.steps, features).sources.map(({ column }) => column))];
}

/**
 * Metrics group rows by their raw values, since an indexer gives all unseen users one id. A column that the pipeline
 * replaces is therefore kept under another name.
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
