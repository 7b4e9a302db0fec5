import { type AnyNode, type MixedPlan, sameShape, type Value } from '../../plan/plan.ts';
import { type Rule, readerCounts } from '../../plan/rewrite.ts';

/**
 * Repeats a normalisation's `x - mean` for each of its readers. A back end that fuses loops stores every value that has
 * several readers, and if `x` is stored anyway, subtracting again is cheaper than storing the difference. This pass
 * runs last, because common-subexpression elimination would undo it.
 */
export function recomputeDeviations(plan: MixedPlan): Rule {
  const readers = readerCounts(plan);
  const isShared = (value: Value): boolean => (readers.get(value) ?? 0) > 1;
  const isDeviation = ({ op, inputs: [x, mean], outputs: [output] }: AnyNode): boolean =>
    op === 'Sub' && sameShape(x.shape, output.shape) && !sameShape(mean.shape, x.shape) && isShared(x);
  const deviations = new Set(plan.nodes.filter(isDeviation).flatMap(({ outputs }) => outputs.filter(isShared)));

  return (node, graph) => {
    if (node.op !== 'Mul' || !node.inputs.some((input) => deviations.has(input))) return undefined;
    const copyOf = (input: Value): Value => {
      const subtraction = deviations.has(input) ? graph.producer(input) : undefined;
      return subtraction ? graph.repeat(subtraction, subtraction.inputs) : input;
    };
    const [left, right] = node.inputs;
    const copy = copyOf(left);
    return graph.repeat(node, [copy, right === left ? copy : copyOf(right)]);
  };
}
