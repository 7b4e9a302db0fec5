import { placeAfter, scalar } from '../../plan/builder.ts';
import { passOf } from '../../plan/rewrite.ts';

/** ONNX counts a negative id from the end, and refuses a large one, so the rows of such ids add zeros instead. */
export const scatterSegmentSums = passOf((node, graph) => {
  if (node.op !== 'SegmentSum') return undefined;
  const [rows, ids] = node.inputs;
  const [{ shape, dtype }] = node.outputs;
  const wanted = graph.reshape(ids, [...ids.shape, 1]);
  const last = graph.map('Sub', graph.indexOf(placeAfter(shape[0])), 1);
  const nearest = graph.map('Min', graph.map('Max', wanted, 0), last);
  const kept = graph.map('Where', graph.map('Equal', wanted, nearest), rows, 0);
  const inputs = [graph.expand(scalar(0, dtype), shape), graph.expand(nearest, rows.shape), kept];
  return graph.emit('onnx.ScatterElements', inputs, shape, { axis: 0, reduction: 'add' });
});
