/** What an estimator remembers of the columns of its last fit. */

import { columnsMadeBy, routeTo } from '../../shards/features/pipeline/encoding.ts';
import { expectationsOf } from '../../shards/features/tabular/reading.ts';
import { readingOf } from '../../shards/features/tabular/remember.ts';
import type { Expectations } from '../../shards/readers/text/expected.ts';
import type { XShards } from '../../shards/xshards.ts';
import { encodingOf, modelColumns } from './encoding.ts';
import type { EstimatorSettings, FittedColumns } from './settings.ts';

export function fittedColumns(settings: EstimatorSettings, data: XShards, named: FittedColumns): FittedColumns {
  const encoding = encodingOf(settings, named);
  const { steps, featureCols, labelCols } = encoding;
  if (!featureCols && steps.length === 0) return { labelCols };
  const wanted = modelColumns(encoding, true).map((column) => ({ column }));
  const sources = new Set(routeTo(steps, wanted).sources.map(({ column }) => column));
  return { featureCols, labelCols, reading: readingOf(data, [...sources]) };
}

/** A column that a step replaces is to be read as it was before that step. */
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
