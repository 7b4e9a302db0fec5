import { sameShape, type Value } from '../../plan/plan.ts';
import { passOf, type Rewriter, type Rule } from '../../plan/rewrite.ts';

/** Folds `addend` into a `Gemm`. If the `Gemm` already adds another product, folds it into that one instead. */
function absorbing(graph: Rewriter, product: Value, addend: Value): Value | undefined {
  const node = graph.soleProducer(product, 'Gemm');
  if (!node) return undefined;
  const [a, b, earlier] = node.inputs;
  const sum = earlier ? addend.shape.length < 2 && absorbing(graph, earlier, addend) : addend;
  return sum ? graph.repeat(node, [a, b, sum]) : undefined;
}

const addInProduct: Rule = (node, graph) => {
  if (node.op !== 'Add') return undefined;
  const [left, right] = node.inputs;
  const fits = (product: Value): boolean => sameShape(product.shape, node.outputs[0].shape);
  return (
    (fits(right) ? absorbing(graph, right, left) : undefined) ??
    (fits(left) ? absorbing(graph, left, right) : undefined)
  );
};

export const fuseBias = passOf(addInProduct);
