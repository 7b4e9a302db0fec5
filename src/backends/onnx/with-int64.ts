/** Nodes of the layouts that ONNX can only spell with int64 values. A plan has none, so they stay inside these. */

import { scalar } from '../../plan/builder.ts';
import { type BackendNode, type BackendOp, sizeOf } from '../../plan/plan.ts';
import { ints, lengths, type OnnxNodes, type OnnxValue } from './nodes.ts';

export const WITH_INT64: Readonly<Record<BackendOp, (onnx: OnnxNodes, node: BackendNode) => OnnxValue>> = {
  /** Takes the margins as an int32 input. */
  'int64.Pad': (onnx, { inputs: [x, margins], outputs: [output] }) =>
    onnx.write('Pad', [x, onnx.toInt64(margins)], output),

  /** Takes the gradient, and as [planes, windows] the place in its plane to which each window's share goes. */
  'int64.MaxUnpool': (onnx, { inputs: [gradient, within], outputs: [output], attributes }) => {
    const [planes] = within.shape;
    const starts = onnx.reshape(onnx.range(planes, sizeOf(output.shape) / planes), [planes, 1]);
    const targets = onnx.write('Add', [onnx.toInt64(within), starts], { dtype: 'int64', shape: within.shape });
    return onnx.write('MaxUnpool', [gradient, onnx.reshape(targets, gradient.shape)], output, attributes);
  },

  /** Takes the gradient and the image, with channels first, and the attributes of `MaxPool`. Its output is flat. */
  'int64.MaxPoolGradient': (onnx, { inputs: [gradient, image], outputs: [output], attributes }) => {
    const { shape } = gradient;
    const found: OnnxValue = { dtype: 'int64', shape };
    onnx.list.push({ op: 'MaxPool', inputs: [image], outputs: [{ dtype: 'float32', shape }, found], attributes });
    // A window that holds no number has no place for its maximum, and reports a negative one.
    const targets = onnx.write('Max', [found, ints([0], [])], { dtype: 'int64', shape });
    const updates = [targets, gradient].map((value) => onnx.reshape(value, [sizeOf(shape)]));
    const zeros = onnx.write('Expand', [scalar(0), lengths(output.shape)], { dtype: 'float32', shape: output.shape });
    return onnx.write('ScatterElements', [zeros, ...updates], output, { reduction: 'add' });
  },
};
