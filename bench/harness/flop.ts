/** Counts the operations in a training step's products and convolutions. A multiply-add is two. */

import * as tf from '@tensorflow/tfjs';
import type { CompiledProgram } from '../../src/backends/programs.ts';
import { compile } from '../../src/compiler/compile.ts';
import { stepsOf } from '../../src/plan/loops.ts';
import type { Node, Value } from '../../src/plan/plan.ts';
import { elementCount, shapeAt } from '../../src/plan/shapes.ts';
import type { Workload } from '../workloads.ts';

function multiplyAddsOf(node: Node, rows: number): number {
  const shapeOf = ({ shape }: Value): number[] => shapeAt(shape, rows);
  const [left, right] = node.inputs.map(shapeOf);
  const [output] = node.outputs.map(shapeOf);
  const convolution = (outputImage: number[], filter: number[]): number =>
    elementCount(outputImage) * elementCount(filter.slice(0, -1));
  switch (node.op) {
    case 'Gemm':
      return elementCount(left) * output[1];
    case 'MatMul':
      return elementCount(output) * left[left.length - 1];
    case 'Einsum': {
      const letters = node.attributes.equation.split('->')[0].replaceAll(',', '');
      const lengths = new Map(node.inputs.flatMap(shapeOf).map((length, axis) => [letters[axis], length]));
      return right ? elementCount([...lengths.values()]) : 0;
    }
    case 'Convolve':
      return convolution(output, right);
    case 'ConvolveInputGradient':
      return convolution(left, right);
    case 'ConvolveFilterGradient':
      return convolution(right, output);
    case 'Scan':
      return stepsOf(node) * totalOf(node.attributes.body.nodes, rows);
    default:
      return 0;
  }
}

function totalOf(nodes: readonly Node[], rows: number): number {
  return nodes.reduce((total, node) => total + multiplyAddsOf(node, rows), 0);
}

export async function flopOfStep(workload: Workload): Promise<number> {
  tf.enableProdMode();
  const losses = ['sparseCategoricalCrossentropy'];
  const { program } = await compile({ model: workload.model(tf), mode: 'train', engine: 'compiled', losses });
  return 2 * totalOf((program as CompiledProgram).plan.nodes, workload.batchSize);
}
