import * as tf from '@tensorflow/tfjs';
import * as arrow from 'apache-arrow';
import { ImagePreprocessor } from 'shardfit';
import { expect, test } from 'vitest';
import { resizeImage } from '../../../shards/features/images/resize.ts';
import { readFeed, tensor } from '../feed/harness.ts';
import { range } from '../harness.ts';
import { closeTo, useShards } from './harness.ts';

const from = useShards();

const imageOf = (height, width, channels, level = (i) => (i * 37) % 256) => ({
  height,
  width,
  channels,
  pixels: Uint8Array.from(range(height * width * channels), level),
});
const IMAGE = new arrow.Struct([
  ...['height', 'width', 'channels'].map((name) => new arrow.Field(name, new arrow.Int32(), true)),
  new arrow.Field('pixels', new arrow.Binary(), true),
]);
const shardsOf = (images, partitions) =>
  from(new arrow.Table({ image: arrow.vectorFromArray(images, IMAGE) }), partitions);
const read = async (data, shape, augment, orderOf) =>
  (await readFeed(data, { inputs: [tensor(shape)], featureCols: ['image'] }, { augment, orderOf })).inputs[0];
const asRows = (values, width) =>
  range(values.length / width).map((row) =>
    values
      .slice(row * width, (row + 1) * width)
      .map((value) => Math.round(value * 255))
      .join(),
  );

test('enlarging agrees with tfjs', () => {
  const image = imageOf(3, 5, 3);
  const expected = tf.image
    .resizeBilinear(tf.tensor3d(Float32Array.from(image.pixels), [3, 5, 3]), [7, 8], false, true)
    .dataSync();
  const { pixels } = resizeImage(image, [7, 8]);
  expect(Math.max(...expected.map((value, i) => Math.abs(value - pixels[i])))).toBeLessThan(0.501);
});

test('shrinking averages fine stripes instead of picking one of them', () => {
  const { pixels } = resizeImage(
    imageOf(30, 30, 1, (i) => (i % 2) * 200),
    [2, 2],
  );
  for (const level of pixels) expect(Math.abs(level - 100)).toBeLessThan(3);
});

test('images reach a model as they are, or are refused with their shape', async () => {
  const image = imageOf(2, 3, 1);
  const data = await shardsOf([image, image]);
  expect(await read(data, [2, 3, 1])).toEqual([...image.pixels, ...image.pixels]);
  await expect(read(data, [3, 2, 1])).rejects.toThrow(
    /2 images of another shape.*such as \[2, 3, 1\].*ImagePreprocessor/,
  );
  await expect(read(await shardsOf([image, null]), [6])).rejects.toThrow(/1 missing image/);
});

test('images of any size are resized, and standardised channel by channel', async () => {
  const data = await shardsOf([imageOf(5, 9, 3), imageOf(8, 4, 3), imageOf(2, 2, 3)]);
  await expect(ImagePreprocessor.fit(data, { col: 'image' })).rejects.toThrow(/5×9×3 and of 8×4×3. Give the `size`/);
  const preprocessor = await ImagePreprocessor.fit(data, { col: 'image', size: [4, 4], normalize: true });
  const prepared = await preprocessor.transform(data);
  const { mean, variance } = tf.moments(tf.tensor2d(await read(prepared, preprocessor.shape), [48, 3]), 0);
  expect([...mean.dataSync(), ...variance.dataSync()]).toEqual(closeTo([0, 0, 0, 1, 1, 1]));
  await expect(read(prepared, [5, 5, 3])).rejects.toThrow(/\[4, 4, 3\].*\[5, 5, 3\]/);
});

test('crops and flips are drawn anew each epoch, in training only, and follow the row at any partitioning', async () => {
  const images = range(200).map(() => imageOf(2, 3, 1, (i) => i + 1));
  const preprocessor = await ImagePreprocessor.fit(await shardsOf(images), { col: 'image', crop: [2, 2], flip: true });
  const [whole, split] = await Promise.all(
    [1, 7].map(async (partitions) => preprocessor.transform(await shardsOf(images, partitions))),
  );
  const rowsOf = async (data, augment, orderOf) => asRows(await read(data, [2, 2, 1], augment, orderOf), 4);

  expect(new Set(await rowsOf(split))).toEqual(new Set(['1,2,4,5']));
  const first = await rowsOf(whole, { seed: 1, epoch: 0 });
  expect(new Set(first)).toEqual(new Set(['1,2,4,5', '2,1,5,4', '2,3,5,6', '3,2,6,5']));
  expect(await rowsOf(split, { seed: 1, epoch: 0 })).toEqual(first);
  expect(await rowsOf(whole, { seed: 1, epoch: 0 }, (rows) => Uint32Array.from(range(rows)).reverse())).toEqual(
    first.toReversed(),
  );
  expect(await rowsOf(whole, { seed: 1, epoch: 1 })).not.toEqual(first);
  expect(await rowsOf(whole, { seed: 2, epoch: 0 })).not.toEqual(first);
});

test('a crop reaches into black padding, and the steps survive other operations', async () => {
  const data = await from(range(100).map(() => ({ image: [10, 20] })));
  const preprocessor = await ImagePreprocessor.fit(data, { col: 'image', inputShape: [1, 2, 1], padding: 1 });
  const [kept] = await (await (await preprocessor.transform(data)).repartition(3)).randomSplit([0.9, 0.1], { seed: 1 });
  expect(new Set(asRows(await read(kept, [2], { seed: 1, epoch: 0 }), 2))).toEqual(
    new Set(['0,0', '0,10', '10,20', '20,0']),
  );
  expect(new Set(asRows(await read(kept, [2]), 2))).toEqual(new Set(['10,20']));
});

test.each([
  ['lists without their shape', {}, /inputShape/],
  [
    'pixels that were already scaled',
    { inputShape: [1, 2, 1] },
    /1 pixel value outside the whole numbers from 0 to 255: 0.5/,
  ],
  ['a shape that the lists do not have', { inputShape: [2, 2, 1] }, /1 row whose length is not 4/],
])('fitting refuses %s', async (_, options, message) => {
  await expect(ImagePreprocessor.fit(await from([{ image: [0.5, 1] }]), { col: 'image', ...options })).rejects.toThrow(
    message,
  );
});

test('images from different preprocessors cannot share a column', async () => {
  const data = await shardsOf([imageOf(2, 2, 1)]);
  const prepared = async (flip) => (await ImagePreprocessor.fit(data, { col: 'image', flip })).transform(data);
  const mixed = await (await prepared(true)).union(await prepared(false));
  await expect(read(mixed, [2, 2, 1])).rejects.toThrow(/mixes images from different preprocessors/);
});
