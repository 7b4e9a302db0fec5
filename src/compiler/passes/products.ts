/** Gives ONNX Runtime's matrix product the work around it, which it does for almost nothing. */
import { scalar } from '../../plan/builder.ts';
import { sameShape, sizeOf, type Value } from '../../plan/plan.ts';
import { numbersIn } from './pattern.ts';
import { operandsOf, passOf, type Rewriter, type Rule } from './rewrite.ts';

const PANEL_WIDTH = 128;

/** A product that adds `addend` too. One that already adds another product hands it on to that one. */
function absorbing(graph: Rewriter, product: Value, addend: Value): Value | undefined {
  const node = graph.soleProducer(product, 'Gemm');
  if (!node) return undefined;
  const [a, b, earlier] = operandsOf(node);
  const sum = earlier ? addend.shape.length < 2 && absorbing(graph, earlier, addend) : addend;
  return sum ? graph.repeat(node, [a, b, sum]) : undefined;
}

const addInProduct: Rule = (node, graph) => {
  if (node.op !== 'Add') return undefined;
  const [left, right] = operandsOf(node);
  const fits = (product: Value): boolean => sameShape(product.shape, node.outputs[0].shape);
  return (
    (fits(right) ? absorbing(graph, right, left) : undefined) ??
    (fits(left) ? absorbing(graph, left, right) : undefined)
  );
};

export const fuseBias = passOf(addInProduct);

/** ONNX Runtime transposes a left operand again for each panel of the right one. Once, beforehand, is less work. */
export const transposeOnce = passOf((node, graph) => {
  if (node.op !== 'Gemm' || !node.attributes.transA || node.outputs[0].shape[1] <= PANEL_WIDTH) return undefined;
  const [left, ...others] = operandsOf(node);
  return graph.repeat(node, [graph.transpose(left, [1, 0]), ...others], undefined, { ...node.attributes, transA: 0 });
});

/** A sum over the leading axes, as a bias's gradient is, becomes a product with a row of ones. */
export const sumsAsProducts = passOf((node, graph) => {
  if (node.op !== 'ReduceSum') return undefined;
  const [input] = operandsOf(node);
  const axes = numbersIn(node.inputs[1]);
  const [height, width] = [input.shape.slice(0, axes.length), input.shape.slice(axes.length)].map(sizeOf);
  if (input.dtype !== 'float32' || axes.some((axis, index) => axis !== index) || !height || !(width > 1))
    return undefined;
  const sums = graph.gemm(graph.expand(scalar(1), [1, height]), graph.reshape(input, [height, width]));
  return graph.reshape(sums, node.outputs[0].shape);
});
