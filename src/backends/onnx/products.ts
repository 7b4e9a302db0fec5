/** Suits matrix products, and the work that can become one, to ONNX Runtime. */
import { scalar } from '../../plan/builder.ts';
import { sizeOf } from '../../plan/plan.ts';
import { passOf } from '../../plan/rewrite.ts';

const PANEL_WIDTH = 128;

/** ONNX Runtime transposes a left operand again for each panel of the right one. Once, beforehand, is less work. */
export const transposeOnce = passOf((node, graph) => {
  if (node.op !== 'Gemm' || !node.attributes.transposeA || node.outputs[0].shape[1] <= PANEL_WIDTH) return undefined;
  const [left, ...others] = node.inputs;
  return graph.repeat(node, [graph.transpose(left, [1, 0]), ...others], undefined, {
    ...node.attributes,
    transposeA: false,
  });
});

/** A sum over the leading axes, as a bias's gradient is, becomes a product with a row of ones. */
export const sumsAsProducts = passOf((node, graph) => {
  if (node.op !== 'ReduceSum') return undefined;
  const [input] = node.inputs;
  const { axes } = node.attributes;
  const [height, width] = [input.shape.slice(0, axes.length), input.shape.slice(axes.length)].map(sizeOf);
  if (input.dtype !== 'float32' || axes.some((axis, index) => axis !== index) || !height || !(width > 1))
    return undefined;
  const sums = graph.gemm(graph.expand(scalar(1), [1, height]), graph.reshape(input, [height, width]));
  return graph.reshape(sums, node.outputs[0].shape);
});
