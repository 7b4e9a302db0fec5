/** Which values are known to hold many zeros: what a ReLU or a mask has let through, and its products with others. */
import type { Buffer, Expr } from './kernel.ts';

const sparseBuffers = new WeakSet<Buffer>();

function hasManyZeros(expr: Expr): boolean {
  if (expr.op === 'load') return expr.access.buffer !== undefined && sparseBuffers.has(expr.access.buffer);
  if (expr.op === 'max') return expr.operands.some((operand) => operand.op === 'constant' && operand.bits === 0);
  if (expr.op === 'and') return expr.operands[0].op === 'less';
  return expr.op === 'mul' && expr.operands.some(hasManyZeros);
}

/** For a buffer that `value` fills. */
export function noteZeros(buffer: Buffer, value: Expr): void {
  if (hasManyZeros(value)) sparseBuffers.add(buffer);
}

export const isSparse = (buffer: Buffer): boolean => sparseBuffers.has(buffer);
