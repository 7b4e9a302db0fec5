import type { Shape } from '../../../plan/plan.ts';
import type { KernelBuilder } from '../graph/builder.ts';
import { apply } from '../graph/kernel.ts';
import { broadcast, restride, type Tensor, transposed, type View, viewAxesOf } from '../graph/tensor.ts';
import { contract } from './contraction.ts';
import type { OpLowerings } from './lowering.ts';

export function multiply(builder: KernelBuilder, a: View, b: View, shape: Shape): Tensor {
  const [left, right] = [a, b].map((matrices) =>
    broadcast(matrices, [...shape.slice(0, -2), ...matrices.shape.slice(-2)]),
  );
  const stack = viewAxesOf(left).slice(0, -2);
  const [[rows, leftDepth], [rightDepth, columns]] = [left, right].map((matrices) => viewAxesOf(matrices).slice(-2));
  return contract(builder, {
    left: restride(left, [...stack, rows, { length: columns.length }, leftDepth]),
    right: restride(right, [...stack, { length: rows.length }, columns, rightDepth]),
    rank: shape.length,
  });
}

export const productLowerings: OpLowerings<'Gemm' | 'MatMul' | 'Einsum'> = {
  Gemm({ builder, operands: [a, b, addend], attributes: { transposeA, transposeB }, shape }) {
    const matrix = (operand: Tensor, isTransposed: boolean): View =>
      transposed(builder.stored(operand), isTransposed ? [1, 0] : [0, 1]);
    const product = multiply(builder, matrix(a, transposeA), matrix(b, transposeB), shape);
    return addend ? builder.map('add', shape, product, addend) : product;
  },
  MatMul: ({ builder, operands: [a, b], shape }) => multiply(builder, builder.stored(a), builder.stored(b), shape),
  Einsum({ builder, operands, inputs: [{ dtype }], attributes: { equation }, shape }) {
    const [sources, target] = equation.split('->');
    const terms = sources.split(',');
    const letters = [...new Set([...target, ...terms.join('')])];
    const lengths = letters.map(
      (letter) => operands.flatMap((operand) => operand.shape)[terms.join('').indexOf(letter)],
    );
    const factors = operands.map((operand, index) => {
      const axes = letters.map((letter, axis) => {
        const along = terms[index].indexOf(letter);
        return { length: lengths[axis], along: along < 0 ? undefined : along };
      });
      return restride(builder.reusable(operand), axes).expr;
    });
    const [times, plus] = dtype === 'float32' ? (['mul', 'add'] as const) : (['mulInt', 'addInt'] as const);
    const products = { shape: lengths, expr: factors.reduce((product, factor) => apply(times, product, factor)) };
    return builder.reshape(builder.reduce(plus, products, [...letters.keys()].slice(target.length)), shape);
  },
};
