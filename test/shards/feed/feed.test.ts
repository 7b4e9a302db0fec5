import * as arrow from 'apache-arrow';
import { TabularEncoder, XShards } from 'shardfit';
import { describe, expect, test } from 'vitest';
import { tableOf } from '../../../shards/arrow/table.ts';
import { tensorData } from '../../../shards/arrow/tensor.ts';
import { prepareFeed } from '../../../shards/feed/prepare.ts';
import { inputWidths } from '../../../shards/feed/widths.ts';
import { useCluster } from '../harness.ts';
import { classes, readFeed, tensor } from './harness.ts';

const BUDGET = 1_000_000;

const shared = useCluster({ memory: BUDGET });
const from = (data, partitions = 2) => XShards.from(data, { ...shared, partitions });
const refusal = async (data, request) =>
  prepareFeed(await from(data), { inputs: [tensor([1])], labels: [], featureCols: ['x'], ...request }).then(
    () => 'accepted',
    (error) => error.message,
  );

describe('columns', () => {
  test('lie side by side in row order, whatever their types and with empty partitions', async () => {
    const data = await from(
      {
        a: [1.5, 2.5],
        b: [true, false],
        c: [7n, 8n],
        list: [
          [1, 2],
          [3, 4],
        ],
        y: [0, 2],
      },
      3,
    );
    const read = await readFeed(data, {
      inputs: [tensor([5])],
      labels: [classes(3)],
      featureCols: ['a', 'list', 'b', 'c'],
      labelCols: ['y'],
    });
    expect(read).toMatchObject({ inputs: [[1.5, 1, 2, 1, 7, 2.5, 3, 4, 0, 8]], labels: [[0, 2]], weights: [1, 1] });
  });

  test('go one to each input when there are as many, or as the lists say', async () => {
    const data = await from({ a: [1, 2], b: [3, 4], c: [5, 6] });
    const flat = await readFeed(data, {
      inputs: [tensor([1]), tensor([1], { dtype: 'int32' })],
      featureCols: ['b', 'a'],
    });
    expect(flat.inputs).toEqual([
      [3, 4],
      [1, 2],
    ]);
    const request = { inputs: [tensor([2]), tensor([1])], featureCols: [['a', 'c'], ['b']] };
    expect((await readFeed(data, request)).inputs).toEqual([
      [1, 5, 2, 6],
      [3, 4],
    ]);
    expect(inputWidths(data.schema, request)).toEqual([2, 1]);
  });

  test('of nested lists without a fixed length are flattened row-major', async () => {
    const listOf = (type) => new arrow.List(new arrow.Field('item', type, true));
    const x = arrow.vectorFromArray(
      [
        [
          [1, 2],
          [3, 4],
        ],
        [
          [5, 6],
          [7, 8],
        ],
        [
          [9, 10],
          [11, 12],
        ],
      ],
      listOf(listOf(new arrow.Float64())),
    );
    const { inputs } = await readFeed(await from(new arrow.Table({ x })), {
      inputs: [tensor([2, 2])],
      featureCols: ['x'],
    });
    expect(inputs).toEqual([[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]]);
  });

  test('of bytes stay bytes until they are read', async () => {
    const pixels = Uint8Array.from({ length: 3 * 201 }, (_, i) => i * 7);
    const read = await readFeed(await from(tableOf([['x', tensorData(pixels, 201)]])), {
      inputs: [tensor([67, 3])],
      featureCols: ['x'],
    });
    expect(read.inputs).toEqual([[...pixels]]);
    expect(read.layout.words).toBe(51);
  });

  test('of class indices become one-hot where the loss wants that', async () => {
    const request = {
      inputs: [tensor([1])],
      labels: [tensor([3], { oneHot: true })],
      featureCols: ['x'],
      labelCols: ['y'],
    };
    expect((await readFeed(await from({ x: [0, 0], y: [2, 0] }), request)).labels).toEqual([[0, 0, 1, 1, 0, 0]]);
  });

  test('of group keys give equal numbers for equal keys across partitions', async () => {
    const data = await from({
      x: [0, 0, 0, 0],
      user: ['a', 'b', 'b', 'a'],
      big: [2n ** 60n, 2n ** 60n + 1n, 5n, 2n ** 60n],
    });
    const { groups } = await readFeed(data, { inputs: [tensor([1])], featureCols: ['x'], groupCols: ['user', 'big'] });
    expect(groups.map((keys) => keys.map((key) => keys.indexOf(key)))).toEqual([
      [0, 1, 1, 0],
      [0, 1, 2, 0],
    ]);
  });
});

describe('weights', () => {
  test.each([
    ['indices', [0, 1, 1], classes(2)],
    ['a sigmoid label', [0, 1, 1], tensor([1], { range: [0, 1] })],
    ['indices made one-hot', [0, 1, 1], tensor([2], { oneHot: true })],
    [
      'one-hot lists',
      [
        [1, 0],
        [0, 1],
        [0, 1],
      ],
      tensor([2], { oneHot: true }),
    ],
  ])('multiply the sample weight by the class weight of %s', async (_, y, label) => {
    const request = {
      inputs: [tensor([1])],
      labels: [label],
      featureCols: ['x'],
      labelCols: ['y'],
      sampleWeightCol: 'w',
      classWeight: { 1: 4 },
    };
    expect((await readFeed(await from({ x: [0, 0, 0], y, w: [2, 0.5, 0] }), request)).weights).toEqual([2, 2, 0]);
  });
});

describe('with an encoder', () => {
  const rows = {
    size: [1, 2, null, 5],
    colour: ['red', 'blue', 'red', null],
    user: [7, 8, 7, 9],
    y: ['no', 'yes', 'no', 'no'],
  };

  test('a feed holds what transform gives, and class weights go by name', async () => {
    const data = await from(rows);
    const encoder = await TabularEncoder.fit(data, { labelCol: 'y', embed: ['user'] });
    const read = await readFeed(data, {
      inputs: encoder.inputs,
      labels: [classes(2)],
      encoder,
      classWeight: { yes: 3 },
    });
    const table = await (await encoder.transform(data)).collect();
    expect(read.inputs).toEqual([[...table.getChild('features')].flatMap((row) => [...row]), [1, 2, 1, 3]]);
    expect(read).toMatchObject({ labels: [[0, 1, 0, 0]], weights: [1, 3, 1, 1] });
  });

  test('a label takes the form that the loss wants, and a quantity keeps its units', async () => {
    const data = await from(rows);
    const labelsFor = async (label, options) => {
      const encoder = await TabularEncoder.fit(data, options);
      return (await readFeed(data, { inputs: encoder.inputs, labels: [label], encoder })).labels[0];
    };
    expect(await labelsFor(tensor([1], { range: [0, 1] }), { labelCol: 'y' })).toEqual([0, 1, 0, 0]);
    expect(await labelsFor(tensor([2], { oneHot: true }), { labelCol: 'y' })).toEqual([1, 0, 0, 1, 1, 0, 1, 0]);
    expect(await labelsFor(tensor([1]), { labelCol: 'user', task: 'regression' })).toEqual([7, 8, 7, 9]);
  });

  test('a model or data that does not fit it is refused', async () => {
    const encoder = await TabularEncoder.fit(await from(rows), { labelCol: 'y' });
    const refused = (changes, request) =>
      refusal(
        { ...rows, ...changes },
        { encoder, featureCols: undefined, inputs: encoder.inputs, labels: [classes(2)], ...request },
      );
    expect(await refused({}, { inputs: [tensor([3])] })).toMatch(
      /makes 6 float32 features.*shape \[3\].*encoder.featureCount/,
    );
    expect(await refused({}, { labels: [classes(3)] })).toMatch(/"y" has 2 classes, but the model has 3 outputs/);
    expect(await refused({ y: ['no.', 'yes', 'no.', 'no'] })).toMatch(
      /"y" has 2 values outside the encoder's classes, such as "no\."\. The classes are "no", "yes"/,
    );
    expect(await refused({ y: ['no', null, 'no', 'no'] })).toMatch(/"y" has 1 missing value/);
    expect(await refused({ size: ['1', '?', '2', '?'] })).toMatch(/"size" has 2 text values.*"\?".*nullValues/);
    expect(await refused({}, { classWeight: { Yes: 2 } })).toMatch(/"Yes", but the classes are "no", "yes"/);
    expect(await refused({}, { featureCols: ['size'] })).toMatch(/cannot be used with an encoder/);
  });
});

describe('bad input', () => {
  const list = (values) =>
    new arrow.Table({
      x: arrow.vectorFromArray(values, new arrow.List(new arrow.Field('item', new arrow.Float64(), true))),
    });
  const embedding = tensor([1], { ids: { count: 10, owner: 'embedding "users"' } });
  const labelled = (label) => ({ labels: [label], labelCols: ['y'] });

  test.each([
    ['an unknown column', { age: [1] }, { featureCols: ['aeg'] }, /no column "aeg".*The columns are "age"/],
    ['no featureCols', { age: [1] }, { featureCols: undefined }, /Name the feature columns in `featureCols`.*"age"/],
    [
      'nulls and NaN in several partitions',
      { x: [null, 1, Number.NaN, null] },
      {},
      /Feature column "x" has 3 missing values.*dropNulls/,
    ],
    ['a column of only nulls', { x: [null, null] }, {}, /"x" has 2 missing values/],
    ['infinity', { x: [1, -Infinity] }, {}, /"x" has 1 infinite value: -Infinity/],
    ['a number past float32', { x: [1, 1e39] }, {}, /"x" has 1 value too large for float32: 1e\+39/],
    ['text', { x: ['a'] }, {}, /"x" holds text.*TabularEncoder/],
    ['a date', { x: [new Date(0)] }, {}, /"x" holds dates.*TabularEncoder/],
    [
      'too few columns',
      { x: [1] },
      { inputs: [tensor([2, 2])] },
      /"x" gives 1 value a row.*shape \[2, 2\], which takes 4/,
    ],
    ['too few lists', { x: [1] }, { inputs: [tensor([1]), tensor([1])] }, /2 inputs.*featureCols has 1 column/],
    ['ragged lists', list([[1, 2], [1], [1, 2, 3]]), { inputs: [tensor([2])] }, /"x" has 2 rows whose length is not 2/],
    [
      'null lists and nulls in lists',
      list([[1, 2], null, [1, null]]),
      { inputs: [tensor([2])] },
      /"x" has 3 missing values/,
    ],
    [
      'an id outside an embedding',
      { x: [3, 10, -1, 0.5] },
      { inputs: [embedding] },
      /"x" has 3 values outside the ids of embedding "users".*0 to 9.*such as 10\..*inputDim/,
    ],
    ['a fraction for int32', { x: [0.5] }, { inputs: [tensor([1], { dtype: 'int32' })] }, /int32.*: 0\.5/],
    [
      'labels from 1',
      { x: [0, 0], y: [1, 2] },
      labelled(classes(2)),
      /Label column "y" has 1 value outside the classes.*0 to 1\): 2\. Number the classes from 0/,
    ],
    ['an index past a one-hot label', { x: [0], y: [3] }, labelled(tensor([3], { oneHot: true })), /"y".*0 to 2\): 3/],
    ['a label outside a range', { x: [0], y: [-1] }, labelled(tensor([1], { range: [0, 1] })), /"y".*\(0 to 1\): -1/],
    ['one-hot labels for a sparse loss', { x: [0], y: [[0, 1]] }, labelled(classes(2)), /categoricalCrossentropy/],
    [
      'a negative weight',
      { x: [0, 0], w: [1, -2] },
      { sampleWeightCol: 'w' },
      /Weight column "w" has 1 negative value: -2/,
    ],
    ['a missing weight', { x: [0, 0], w: [1, null] }, { sampleWeightCol: 'w' }, /"w" has 1 missing value/],
    [
      'a negative class weight',
      { x: [0], y: [0] },
      { ...labelled(classes(2)), classWeight: { 0: -1 } },
      /class "0" the weight -1/,
    ],
    [
      'a weight for no class',
      { x: [0], y: [0] },
      { ...labelled(classes(2)), classWeight: { 2: 1 } },
      /"2", but the classes are "0", "1"/,
    ],
    ['a missing group', { x: [0, 0], g: ['a', null] }, { groupCols: ['g'] }, /Group column "g" has 1 missing value/],
  ])('%s is refused with its cause', async (_, data, request, message) => {
    expect(await refusal(data, request)).toMatch(message);
  });
});

test.each([
  ['its own order', undefined],
  ['a shuffled order', (rows) => Uint32Array.from({ length: rows }, (_, place) => (place * 7919 + 5) % rows)],
])('data past the budget streams in %s, within the budget, and leaves no file', async (_, orderOf) => {
  const [partitions, rows, width] = [12, 1000, 50];
  const values = Float32Array.from({ length: partitions * rows * width }, (_, i) => i);
  const data = await from(tableOf([['x', tensorData(values, width)]]), partitions);
  const read = await readFeed(data, { inputs: [tensor([width])], featureCols: ['x'] }, { orderOf });
  const order = orderOf?.(rows);
  const expectedAt = (i) => {
    const place = Math.floor(i / width) % rows;
    return i + ((order?.[place] ?? place) - place) * width;
  };
  expect(read.inputs[0].length).toBe(values.length);
  expect(read.inputs[0].findIndex((value, i) => value !== expectedAt(i))).toBe(-1);
  expect(read.spools).toBeGreaterThan(0);
  expect(read.spools).toBeLessThan(partitions);
  expect(read.residentBytes).toBeLessThanOrEqual(BUDGET);
  expect(read.spoolsLeft).toBe(0);
});
