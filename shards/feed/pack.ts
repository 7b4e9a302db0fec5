import type { Table } from 'apache-arrow';
import { withCommas } from '../../src/wording/numbers.ts';
import { checkMemory } from '../core/memory-limit.ts';
import { sourceOf } from '../features/columns/arrow-source.ts';
import { categoriesOf } from '../features/columns/categories.ts';
import { measurementsOf } from '../features/columns/measurements.ts';
import { columnOf, flatNumbersOf, numbersOf } from '../features/columns/numbers.ts';
import { MISSING } from '../features/columns/source.ts';
import { missingValues, type ValueFaults } from '../features/faults.ts';
import { hashText } from '../features/hash.ts';
import { imagesOf, MISSING_IMAGES } from '../features/images/column.ts';
import { type DenseColumns, encodeClasses, type SparseRows, scatter } from '../features/tabular/encode.ts';
import { classAt } from './census.ts';
import { checkValues } from './checks.ts';
import type { MaskDemand } from './contract.ts';
import { encodedRows } from './encoded-rows.ts';
import { type Records, type TensorLayout, viewRecords } from './layout.ts';
import { imageFits, type TensorSource } from './sources.ts';
import type { FeedSpec } from './spec.ts';
import { tensorCopy } from './unpack.ts';

/** Packs the table's rows as records. The result is invalid if anything was reported to `faults`. */
export function packRecords(table: Table, spec: FeedSpec, faults: ValueFaults): Int32Array {
  const { layout } = spec;
  checkMemory(
    table.numRows * layout.words * Int32Array.BYTES_PER_ELEMENT,
    `The ${withCommas(table.numRows)} rows of this partition, encoded for the model,`,
    'Repartition the data into more partitions, or embed wide categories instead of one-hot encoding them.',
  );
  const packed: Packed = {
    ...viewRecords(new Int32Array(table.numRows * layout.words)),
    rows: table.numRows,
    words: layout.words,
  };
  for (const [index, tensor] of [...layout.inputs, ...layout.labels].entries()) {
    const source = spec.sources[index];
    if (source.from === 'image') packImages(packed, tensor, table, source, faults);
    else if (source.from === 'mask') packMask(packed, tensor, source.sources, layout.inputs);
    else packTensor(packed, tensor, rowsOf(table, source, tensor, faults));
  }
  if (layout.weightAt !== undefined) {
    const weights = weightsOf(table, spec, packed, faults);
    scatter(packed.float32, layout.weightAt, layout.words, { width: 1, values: weights });
  }
  for (const [index, column] of spec.groupCols.entries()) {
    const keys = new Int32Array(groupKeysOf(table, column, faults).buffer);
    scatter(packed.int32, layout.groupsAt[index], layout.words, { width: 2, values: keys });
  }
  return packed.int32;
}

interface Packed extends Records {
  readonly rows: number;
  readonly words: number;
}

function rowsOf(
  table: Table,
  source: Exclude<TensorSource, { from: 'image' | 'mask' }>,
  tensor: TensorLayout,
  faults: ValueFaults,
): SparseRows {
  const single = (values: ArrayLike<number>): SparseRows =>
    tensor.hot > 0 ? { dense: [], hot: [Int32Array.from(values)] } : { dense: [{ width: 1, values }], hot: [] };
  switch (source.from) {
    case 'columns':
      return { dense: namedColumns(table, source, faults), hot: [] };
    case 'classIndex': {
      const { column, demand } = source;
      const values = flatNumbersOf(columnOf(table, column), 1, `Label column "${column}"`, faults);
      const ids = { count: tensor.width, owner: `"${demand.name}"` };
      checkValues(values, 'Label', column, { ...demand, ids, range: undefined }, faults);
      return single(values);
    }
    case 'encodedClass':
      return single(encodeClasses(sourceOf(table), source.label, faults));
    case 'encodedTarget': {
      const values = measurementsOf(sourceOf(table), source.column, faults, source.format);
      if (faults.list.length === 0) checkValues(values, 'Label', source.column, source.demand, faults);
      return single(values);
    }
    default:
      return encodedRows(sourceOf(table), source, faults);
  }
}

function* namedColumns(
  table: Table,
  { role, columns, demand }: Extract<TensorSource, { from: 'columns' }>,
  faults: ValueFaults,
): Generator<DenseColumns> {
  for (const { name, width } of columns) {
    const values = flatNumbersOf(columnOf(table, name), width, `${role} column "${name}"`, faults);
    checkValues(values, role, name, demand, faults);
    yield { width, values };
  }
}

function packTensor(packed: Packed, { at, storage, stored }: TensorLayout, { dense, hot }: SparseRows): void {
  const perWord = storage === 'uint8' ? 4 : 1;
  let offset = at * perWord;
  for (const columns of dense) {
    scatter(packed[storage], offset, packed.words * perWord, columns);
    offset += columns.width;
  }
  for (const [index, values] of hot.entries())
    scatter(packed.int32, at + stored + index, packed.words, { width: 1, values });
}

/** Derives a mask from the packed inputs, so it must run after they are packed. */
function packMask(
  packed: Packed,
  { at, width: steps }: TensorLayout,
  sources: MaskDemand['sources'],
  inputs: readonly TensorLayout[],
): void {
  for (let row = 0; row < packed.rows; row++)
    packed.float32.fill(1, row * packed.words + at, row * packed.words + at + steps);
  for (const { input, padding } of sources) {
    const copy = tensorCopy(inputs[input], undefined);
    const values = new Float32Array(inputs[input].width);
    const perStep = values.length / steps;
    const pad = Math.fround(padding);
    for (let row = 0; row < packed.rows; row++) {
      copy(packed, row * packed.words, values, 0, row);
      for (let step = 0; step < steps; step++) {
        let isReal = false;
        for (let i = 0; i < perStep && !isReal; i++) isReal = values[step * perStep + i] !== pad;
        if (!isReal) packed.float32[row * packed.words + at + step] = 0;
      }
    }
  }
}

function packImages(
  packed: Packed,
  { at }: TensorLayout,
  table: Table,
  { column, shape }: Extract<TensorSource, { from: 'image' }>,
  faults: ValueFaults,
): void {
  const subject = `Column "${column}"`;
  const imageAt = imagesOf(columnOf(table, column), column);
  for (let row = 0; row < packed.rows; row++) {
    const image = imageAt(row);
    const actual = image && [image.height, image.width, image.channels];
    if (!image || !actual) faults.add({ subject, ...MISSING_IMAGES });
    else if (imageFits(actual, shape)) packed.uint8.set(image.pixels, (row * packed.words + at) * 4);
    else {
      const found = `{image} of another shape than the model's [${shape.join(', ')}]`;
      faults.add({ subject, found, example: `[${actual.join(', ')}]`, fix: 'Resize them with an ImagePreprocessor.' });
    }
  }
}

function weightsOf(table: Table, spec: FeedSpec, packed: Packed, faults: ValueFaults): Float64Array {
  const { sampleWeightCol, classWeights } = spec;
  const weights = new Float64Array(packed.rows).fill(1);
  if (sampleWeightCol !== undefined) {
    weights.set(numbersOf(columnOf(table, sampleWeightCol)));
    const subject = `Weight column "${sampleWeightCol}"`;
    const fix = 'A weight is a finite number from 0 up; 0 leaves a row out.';
    faults.addWhere(weights, Number.isNaN, missingValues(subject, fix));
    faults.addWhere(weights, (weight) => weight < 0, { subject, found: 'negative {value}', fix });
    faults.addWhere(weights, (weight) => Math.fround(weight) === Infinity, {
      subject,
      found: '{value} too large for float32',
      fix,
    });
  }
  if (!classWeights) return weights;
  const classes = weights.map((_, row) => classAt(packed, row * packed.words, spec.layout.labels[0]));
  faults.addWhere(classes, (index) => Number.isFinite(index) && !(Number.isInteger(index) && index >= 0), {
    subject: 'The label',
    found: '{value} that classWeight cannot take for a class index',
    fix: 'Use `sampleWeightCol`.',
  });
  return weights.map((weight, row) => weight * (classWeights.get(classes[row]) ?? 1));
}

/** Integer keys are used as is. Others get a 53-bit hash: a million keys have a 1 in 18,000 chance of a collision. */
function groupKeysOf(table: Table, column: string, faults: ValueFaults): Float64Array {
  const { codes, keys } = categoriesOf(columnOf(table, column));
  const numbers = keys.map((key) =>
    Number.isSafeInteger(Number(key)) && String(Number(key)) === key
      ? Number(key)
      : hashText(key, 1) * 2 ** 21 + (hashText(key, 2) >>> 11),
  );
  const fault = missingValues(`Group column "${column}"`, 'Fill them, or drop those rows.');
  faults.add(fault, codes.filter((code) => code === MISSING).length);
  return Float64Array.from(codes, (code) => numbers[code]);
}
