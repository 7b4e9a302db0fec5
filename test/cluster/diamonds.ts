import { createHash } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import * as tf from '@tensorflow/tfjs';
import { Accuracy, Adam, type Cluster, Estimator, readCsv, SeveralIteration, TabularEncoder } from 'shardfit';

export const DIAMONDS = fileURLToPath(
  new URL('../../node_modules/@observablehq/sample-datasets/diamonds.csv', import.meta.url),
);

export function seededModel(inputs: number, widths: number[], classes: number) {
  const dense = (units, activation, seed) =>
    tf.layers.dense({
      units,
      activation,
      inputShape: seed === 1 ? [inputs] : undefined,
      kernelInitializer: tf.initializers.glorotUniform({ seed }),
    });
  return tf.sequential({
    layers: [...widths.map((units, at) => dense(units, 'relu', at + 1)), dense(classes, 'softmax', 99)],
  });
}

export function weightsOf(estimator: Estimator) {
  const values = Float32Array.from(
    estimator
      .getModel()
      .getWeights()
      .flatMap((weight) => [...weight.dataSync()]),
  );
  return { values, bits: createHash('sha1').update(values).digest('hex') };
}

/** The README's program, from fixed initial weights. `disturb` is called once, in the middle of the first epoch. */
export async function trainOnDiamonds(
  cluster: Cluster,
  { path = DIAMONDS, epochs = 10, optimizer = new Adam({ learningRate: 1e-3 }), disturb = () => {} } = {},
) {
  const data = await readCsv(path, { cluster, partitions: 8 });
  const [train, test] = await data.randomSplit([0.8, 0.2], { seed: 1 });
  const encoder = await TabularEncoder.fit(train, { labelCol: 'cut' });
  const estimator = Estimator.fromModel({
    model: seededModel(encoder.featureCount, [128, 64], encoder.classes.length),
    encoder,
    loss: 'sparseCategoricalCrossentropy',
    optimizer,
    metrics: [new Accuracy()],
    clipNorm: 5,
    seed: 1,
    engine: 'compiled',
  });
  let calls = 0;
  const actions = [{ when: new SeveralIteration(200), run: () => (calls++ === 0 ? disturb() : undefined) }];
  await estimator.fit(train, { batchSize: 128, epochs, validationData: test, actions, verbose: false });
  return { ...weightsOf(estimator), ...(await estimator.evaluate(test)) };
}
