/** Files that are damaged, too large, or not what `loadModel` opens. */
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as tf from '@tensorflow/tfjs';
import { TextReader, Uint8ArrayReader, Uint8ArrayWriter, ZipWriter } from '@zip.js/zip.js';
import h5wasm from 'h5wasm';
import { afterAll, expect, test } from 'vitest';
import { loadModel } from '../../src/estimator/load-model.ts';
import { readArchive, writeArchive } from '../../src/keras/archive.ts';

const fixture = (name) => fileURLToPath(new URL(`../fixtures/keras/${name}`, import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), 'shardfit-keras-'));
afterAll(() => rmSync(scratch, { recursive: true }));

let files = 0;
function written(content) {
  const path = join(scratch, `model-${files++}`);
  writeFileSync(path, content);
  return path;
}

/** A fixture after `change` has had its description and weights. */
async function changed(name, change) {
  const model = await readArchive(readFileSync(fixture(`${name}.keras`)));
  const { layers } = model.description.config;
  change((className) => layers.find(({ class_name }) => class_name === className), model.weights);
  return written(await writeArchive(model, []));
}

async function zipped(entries) {
  const zip = new ZipWriter(new Uint8ArrayWriter(), { useWebWorkers: false, level: 0 });
  for (const [name, content] of Object.entries(entries)) {
    await zip.add(name, typeof content === 'string' ? new TextReader(content) : new Uint8ArrayReader(content));
  }
  return Buffer.from(await zip.close());
}

async function withWeights(write) {
  const { FS } = await h5wasm.ready;
  const file = new h5wasm.File('test.h5', 'w');
  write(file);
  file.close();
  return written(
    await zipped({ 'config.json': '{}', 'metadata.json': '{}', 'model.weights.h5': FS.readFile('test.h5') }),
  );
}

test.each([
  ['convolutional', 'Conv2D', { groups: 2 }, 'has groups=2'],
  ['convolutional', 'DepthwiseConv2D', { dilation_rate: [1, 2] }, 'has dilation_rate=[1,2]'],
  ['convolutional', 'ReLU', { negative_slope: 0.1 }, 'has negative_slope=0.1'],
  ['convolutional', 'BatchNormalization', { axis: 1 }, 'has axis=1'],
  ['images', 'UpSampling2D', { interpolation: 'bilinear' }, 'has interpolation="bilinear"'],
  ['dense', 'Dense', { activation: 'squareplus' }, 'has activation="squareplus"'],
  ['dense', 'Dense', { activity_regularizer: { class_name: 'L2', config: {} } }, 'has activity_regularizer=L2'],
  ['dense', 'Dense', { dtype: 'int8_from_float32' }, 'has dtype="int8_from_float32"'],
  ['dense', 'Dense', { from_a_later_release: 2 }, 'has from_a_later_release=2'],
  ['dense', 'Dense', { units: 1e9 }, 'needs more weights than the file holds'],
  ['recurrent', 'LSTM', { stateful: true }, 'has stateful=true'],
  ['attention', 'MultiHeadAttention', { use_gate: true }, 'has use_gate=true'],
])('in %s, a %s with %j is refused', async (name, className, options, message) => {
  const path = await changed(name, (find) => Object.assign(find(className).config, options, { name: 'odd' }));
  await expect(loadModel(path)).rejects.toThrow(`layer "odd" ${message}`);
});

test('an unknown layer is refused by name', async () => {
  const path = await changed('dense', (find) => Object.assign(find('Dropout'), { class_name: 'EinsumDense' }));
  await expect(loadModel(path)).rejects.toThrow('layer "dropout" is of the class EinsumDense');
});

test("KerasHub's position embedding is known by its module", async () => {
  const path = await changed('activations', (find, weights) => {
    const config = { name: 'places', sequence_length: 3, initializer: 'glorot_uniform' };
    const module = 'keras_hub.src.layers.modeling.position_embedding';
    Object.assign(find('Identity'), { module, class_name: 'PositionEmbedding', config });
    weights.set('layers/position_embedding/vars/0', { shape: [3, 6], values: Float32Array.from(Array(18).keys()) });
  });
  const places = (await loadModel(path)).getLayer('places').apply(tf.ones([1, 2, 6]));
  expect([...places.dataSync()]).toEqual([...Array(12).keys()]);
});

test.each([
  [(weights) => weights.delete('layers/dense/vars/1'), 'the bias of layer "held" is not among its weights'],
  [
    (weights) => weights.get('layers/dense/vars/0').values.fill(Number.NaN, 0, 1),
    'the kernel of layer "held" holds NaN',
  ],
  [(weights) => weights.get('layers/dense/vars/0').shape.reverse(), 'has the shape [6,4], where the layer needs [4,6]'],
  [(weights) => weights.set('layers/dense/vars/2', weights.get('layers/dense/vars/1')), 'belongs to no layer'],
])('weights that do not fit are refused: %#', async (change, message) => {
  await expect(loadModel(await changed('dense', (_, weights) => change(weights)))).rejects.toThrow(message);
});

test('a damaged zip is refused', async () => {
  const bytes = readFileSync(await changed('dense', () => {}));
  await expect(loadModel(written(bytes.subarray(0, 5000)))).rejects.toThrow('cannot be loaded');
  bytes[bytes.length - 2000] ^= 1;
  await expect(loadModel(written(bytes))).rejects.toThrow('its model.weights.h5 is damaged');
  await expect(loadModel(written(await zipped({ 'inner.keras': bytes })))).rejects.toThrow('it has no config.json');
  const notHdf5 = await zipped({ 'config.json': '{}', 'metadata.json': '{}', 'model.weights.h5': 'text' });
  await expect(loadModel(written(notHdf5))).rejects.toThrow('its weights are not valid HDF5');
});

test('an entry is unpacked neither past the limit nor past the size that it claims', async () => {
  const bytes = await zipped({ 'config.json': `{}${' '.repeat(1000)}` });
  const claiming = (size) => {
    bytes.writeUInt32LE(size, bytes.indexOf('PK\x01\x02') + 24);
    return loadModel(written(bytes));
  };
  await expect(claiming(2 ** 30)).rejects.toThrow('and the limit is 67108864');
  await expect(claiming(10)).rejects.toThrow('its config.json is damaged');
});

test('deep JSON, and weights that link elsewhere or to themselves, are refused', async () => {
  await expect(loadModel(written('['.repeat(200) + ']'.repeat(200)))).rejects.toThrow('nested more than 100 deep');
  const linked = await withWeights((file) => file.create_external_link(join(scratch, 'other.h5'), '/a', 'far'));
  await expect(loadModel(linked)).rejects.toThrow('its weight "far" is a link, not an array');
  const circular = await withWeights((file) => file.create_group('a').create_hard_link('/a', 'again'));
  await expect(loadModel(circular)).rejects.toThrow(/nested more than 64 deep|claim more bytes/);
});

test('other files are told apart', async () => {
  await expect(loadModel(join(scratch, 'none.keras'))).rejects.toThrow('none.keras does not exist');
  await expect(loadModel(written(Buffer.from('\x89HDF\r\n', 'latin1')))).rejects.toThrow('a bare HDF5 file');
  await expect(loadModel(written('{"format":"graph-model"}'))).rejects.toThrow('it is a graph model');
  await expect(loadModel(written('{}'))).rejects.toThrow('it has no modelTopology');
});

test('a tfjs model.json is refused for an unknown layer, a missing input or weights outside its folder', async () => {
  const input = tf.input({ shape: [2], name: 'source' });
  const model = tf.model({ inputs: input, outputs: tf.layers.reLU({ name: 'last' }).apply(input) });
  const load = (topology, paths = []) =>
    loadModel(
      written(JSON.stringify({ modelTopology: JSON.parse(topology), weightsManifest: [{ paths, weights: [] }] })),
    );
  const topology = model.toJSON();
  await expect(load(topology.replace('"ReLU"', '"Mine"'))).rejects.toThrow('layer "last" is of the class Mine');
  await expect(load(topology.replace('[[["source"', '[[["gone"'))).rejects.toThrow(
    'layer "last" takes an input that no layer',
  );
  await expect(load(topology, ['../weights.bin'])).rejects.toThrow('outside its folder');
});

test('statistics that only the description holds reach a wrapped Normalization', async () => {
  const path = await changed('recurrent', (find, weights) => {
    const config = { name: 'scaler', axis: null, mean: 2, variance: 9 };
    const [dense, lstm] = [find('TimeDistributed'), find('LSTM')];
    dense.config.layer = { class_name: 'Normalization', config };
    for (const i of [0, 1]) weights.delete(`layers/time_distributed/layer/vars/${i}`);
    weights.set('layers/lstm/cell/vars/0', { shape: [6, 4 * lstm.config.units], values: new Float32Array(72) });
  });
  const statistics = (await loadModel(path)).getLayer('time_distributed').getWeights();
  expect(statistics.map((weight) => weight.arraySync())).toEqual([2, 9]);
});
