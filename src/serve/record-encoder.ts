/** Turns a record into a row of the model's tensors, with the code that encodes partitions in training. */

import type { ColumnKind } from '../../shards/features/columns/kind-names.ts';
import { quote, quoteAll, throwFaults, ValueFaults } from '../../shards/features/faults.ts';
import { type Encoding, featureColsOf, routeTo } from '../../shards/features/pipeline/encoding.ts';
import { stageOf } from '../../shards/features/pipeline/stages.ts';
import { ACCEPTED } from '../../shards/features/tabular/accepted.ts';
import { densify } from '../../shards/features/tabular/encode.ts';
import { type FeatureLayout, slotNamesOf } from '../../shards/features/tabular/layout.ts';
import { withFormats } from '../../shards/features/tabular/reading.ts';
import type { DataReading } from '../../shards/features/tabular/reading-state.ts';
import type { TabularState } from '../../shards/features/tabular/state.ts';
import { checkValues } from '../../shards/feed/checks.ts';
import { type ColumnLists, columnsOfEach } from '../../shards/feed/column-lists.ts';
import type { FeedData, TensorRequirement } from '../../shards/feed/contract.ts';
import { encodedRows } from '../../shards/feed/encoded-rows.ts';
import { valuesPerRow } from '../../shards/feed/sources.ts';
import { encodedInputs } from '../../shards/feed/spec-encoded.ts';
import { familyOf } from '../../shards/readers/text/format.ts';
import { counted } from '../wording/numbers.ts';
import { cellsOf, mergeNeeds, type RawColumn } from './raw-columns.ts';
import { RecordError, RecordSource } from './record-source.ts';

export interface RecordEncoder {
  readonly columns: readonly RawColumn[];
  /** Fills one row of each input, which must hold zeros. */
  encode(record: unknown, rows: readonly FeedData[]): void;
}

/** The last stage of encoding, from the pipeline's output columns to the tensors. */
interface Layout {
  readonly needs: readonly RawColumn[];
  readonly writers: readonly ((source: RecordSource, row: FeedData, faults: ValueFaults) => void)[];
}

const NUMERIC: readonly ColumnKind[] = ['number', 'boolean', 'list'];

export function recordEncoder(
  encoding: Encoding,
  inputs: readonly TensorRequirement[],
  reading?: DataReading,
): RecordEncoder {
  // A model that shardfit never fitted has no column names, so its inputs' names are used.
  const featureCols = featureColsOf(encoding) ?? inputs.map(({ name }) => [name]);
  const { needs, writers } = encoding.tabular
    ? tabularLayout(encoding.tabular, inputs)
    : plainLayout(featureCols, inputs, reading);
  const route = routeTo(encoding.steps, needs);
  const steps = route.steps.flatMap((step) => {
    if (!step) return [];
    const { encode } = stageOf(step);
    if (encode) return [{ step, encode }];
    throw new TypeError(
      `A predictor cannot run the pipeline's ${step.format.replace('shardfit.', '')}, since a record cannot hold an image. Use Estimator.predict.`,
    );
  });
  const columns = mergeNeeds(route.sources, reading);
  return {
    columns,
    encode(record, rows) {
      const source = new RecordSource(cellsOf(record, columns));
      const faults = new ValueFaults();
      for (const { step, encode } of steps) {
        for (const made of encode(source, step, faults)) source.add(made);
        throwFaults(faults.list, RecordError);
      }
      for (const [input, write] of writers.entries()) write(source, rows[input], faults);
      throwFaults(faults.list, RecordError);
    },
  };
}

function tabularLayout(tabular: TabularState, inputs: readonly TensorRequirement[]): Layout {
  const needs = withFormats(tabular, tabular.features).map((feature): RawColumn => {
    const { column, format, kind } = feature;
    const need = { column, kinds: ACCEPTED[kind].kinds, format, fitted: format && familyOf(format.type) };
    return 'width' in feature ? { ...need, fitted: 'list', width: feature.width, isRequired: true } : need;
  });
  const writers = encodedInputs(tabular, inputs).map(
    ({ source: spec }): Layout['writers'][number] =>
      (source, row, faults) => {
        densify(row, row.length, encodedRows(source, spec, faults));
        if (spec.from === 'encodedFeatures' && faults.list.length === 0) refuseOverflow(row, spec.layout);
      },
  );
  return { needs, writers };
}

/** With an infinite input, the model would predict NaN and its first class. */
function refuseOverflow(row: FeedData, layout: FeatureLayout): void {
  const overflow = Math.max(row.indexOf(Infinity), row.indexOf(-Infinity));
  if (overflow < 0) return;
  throw new RecordError(
    `Column ${quote(layout.numeric.flatMap(slotNamesOf)[overflow])} holds a value too large for float32.`,
  );
}

function plainLayout(featureCols: ColumnLists, inputs: readonly TensorRequirement[], reading?: DataReading): Layout {
  const lists = columnsOfEach('Feature', featureCols, inputs);
  const scalars = new Set(reading?.inputs.map(({ column }) => column));
  const needs = lists.flatMap((columns, input) => {
    const spare = valuesPerRow(inputs[input]) - columns.length;
    const listCols = new Set(spare > 0 ? columns.filter((column) => !scalars.has(column)) : []);
    const width = listCols.size === 1 ? spare + 1 : undefined;
    return columns.map((column): RawColumn => {
      const need = { column, kinds: NUMERIC, isRequired: true };
      return listCols.has(column) ? { ...need, width, fitted: reading || width ? 'list' : undefined } : need;
    });
  });
  const writers = lists.map((columns, input): Layout['writers'][number] => (source, row, faults) => {
    const parts = columns.map((column) => source.numbers(column));
    const count = parts.reduce((total, { length }) => total + length, 0);
    if (count !== row.length) {
      throw new RecordError(
        `${columns.length > 1 ? 'Columns' : 'Column'} ${quoteAll(columns)} ${columns.length > 1 ? 'hold' : 'holds'} ${counted(count, 'value')}, ` +
          `but the model's input ${quote(inputs[input].name)} takes ${row.length}.`,
      );
    }
    let offset = 0;
    for (const [index, values] of parts.entries()) {
      checkValues(values, 'Feature', columns[index], inputs[input], faults);
      row.set(values, offset);
      offset += values.length;
    }
  });
  return { needs, writers };
}
