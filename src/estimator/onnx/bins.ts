/** The ONNX form of `shards/features/tabular/bins.ts`. It works in doubles, since float32 cannot hold a time. */
import { distance, FAR_OUT, SOFT_LIMIT } from '../../../shards/features/tabular/bins.ts';
import type { Bins } from '../../../shards/features/tabular/state.ts';
import { type ColumnNodes, onnxLiteral } from '../../backends/onnx/columns.ts';
import { ints, type OnnxValue } from '../../backends/onnx/nodes.ts';
import { ROWS } from '../../plan/plan.ts';
import { standardised } from './values.ts';

function clipped(nodes: ColumnNodes, x: OnnxValue, low: number, high: number): OnnxValue {
  const bounds = [low, high].map((bound): OnnxValue => ({ ...onnxLiteral(x.dtype, [bound]), shape: [] }));
  return nodes.write('Clip', [x, ...bounds], { dtype: x.dtype, shape: x.shape });
}

export function emitSoftClip(nodes: ColumnNodes, x: OnnxValue, { median, spread }: Bins): OnnxValue {
  const z = clipped(nodes, standardised(nodes, x, median, spread), -FAR_OUT, FAR_OUT);
  const square = nodes.map('Add', nodes.map('Div', nodes.map('Mul', z, z), SOFT_LIMIT ** 2), 1);
  return nodes.map('Div', z, nodes.write('Sqrt', [square], { dtype: z.dtype, shape: z.shape }));
}

/** A position is the sum, over the bins, of the share of each that lies below the value. */
export function position(nodes: ColumnNodes, x: OnnxValue, { median, edges }: Bins): OnnxValue {
  const starts = edges.slice(0, -1);
  const widths = starts.map((start, bin) => distance(start, edges[bin + 1]));
  const filled = nodes.reshape(nodes.replace(x, nodes.isMissing(x), median), [ROWS, 1]);
  const shares = nodes.map(
    'Div',
    nodes.map('Sub', filled, onnxLiteral('float64', starts)),
    onnxLiteral('float64', widths),
  );
  return nodes.write('ReduceSum', [clipped(nodes, shares, 0, 1), ints([1])], { dtype: 'float64', shape: [ROWS, 1] });
}
