/** Tracks which buffers hold many zeros: the outputs of a ReLU or a mask, and their elementwise products. */
import type { Buffer, Expr } from './kernel.ts';

const sparseBuffers = new WeakSet<Buffer>();

function hasManyZeros(expr: Expr): boolean {
  if (expr.op === 'load') return expr.access.buffer !== undefined && sparseBuffers.has(expr.access.buffer);
  if (expr.op === 'max') return expr.operands.some((operand) => operand.op === 'constant' && operand.bits === 0);
  if (expr.op === 'and') return expr.operands[0].op === 'less';
  return expr.op === 'mul' && expr.operands.some(hasManyZeros);
}

/** Records that `value` is stored in `buffer`. */
export function noteZeros(buffer: Buffer, value: Expr): void {
  if (hasManyZeros(value)) sparseBuffers.add(buffer);
}

export const isSparse = (buffer: Buffer): boolean => sparseBuffers.has(buffer);
