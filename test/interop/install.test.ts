import { createRequire } from 'node:module';
import * as tf from '@tensorflow/tfjs-node';
import { expect, test } from 'vitest';

const require = createRequire(import.meta.url);

test('tfjs-node runs on its native backend', () => {
  expect(tf.matMul([[1, 2]], [[3], [4]]).arraySync()).toEqual([[11]]);
  expect(tf.getBackend()).toBe('tensorflow');
});

test('shardfit and both optional peers share one copy of tfjs', () => {
  const from = (name, wanted) => createRequire(require.resolve(name)).resolve(wanted);
  expect(from('shardfit', '@tensorflow/tfjs')).toBe(from('@tensorflow/tfjs-node', '@tensorflow/tfjs'));
  expect(from('danfojs-node', '@tensorflow/tfjs-node')).toBe(require.resolve('@tensorflow/tfjs-node'));
});
