import * as tf from '@tensorflow/tfjs';
import * as arrow from 'apache-arrow';
import { Adam, AdamW, type Cluster, Estimator, type EstimatorOptions, XShards } from 'shardfit';
import { learningRate, type Workload } from '../workloads.ts';
import type { Dataset } from './dataset.ts';

function tensorColumn(values: Float32Array | Int32Array, rows: number): arrow.Vector {
  const child = arrow.makeVector(values).data[0];
  const type = new arrow.FixedSizeList(values.length / rows, new arrow.Field('item', child.type));
  return arrow.makeVector(arrow.makeData({ type, length: rows, child }));
}

export async function shardsOf(cluster: Cluster, workload: Workload, { inputs, labels }: Dataset): Promise<XShards> {
  const columns = workload.inputs.map(({ name }, index) => [name, tensorColumn(inputs[index], labels.length)]);
  return XShards.from(new arrow.Table({ ...Object.fromEntries(columns), label: arrow.makeVector(labels) }), {
    cluster,
  });
}

export function estimatorOf(workload: Workload, options: Partial<EstimatorOptions> = {}): Estimator {
  tf.enableProdMode();
  const { adamW } = workload;
  return Estimator.fromModel({
    model: workload.model(tf),
    loss: 'sparseCategoricalCrossentropy',
    optimizer: adamW ? new AdamW({ learningRate, weightDecay: adamW.weightDecay }) : new Adam({ learningRate }),
    clipNorm: adamW?.clipNorm,
    engine: 'compiled',
    seed: 1,
    ...options,
  });
}

export function fitOptions({ batchSize, inputs }: Workload): {
  batchSize: number;
  featureCols: string[][];
  labelCols: string[];
  verbose: boolean;
} {
  return { batchSize, featureCols: inputs.map(({ name }) => [name]), labelCols: ['label'], verbose: false };
}
