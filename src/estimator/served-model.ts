import type { LayersModel } from '@tensorflow/tfjs';
import { wholeEncoder } from './encoding.ts';
import type { ForwardSignature, ServedModel } from './model-format.ts';
import type { EstimatorSettings } from './settings.ts';

/** All that a predictor needs. Whatever keeps the model from being compiled is noted, since a save must not fail of it. */
export async function servedModel(settings: EstimatorSettings): Promise<ServedModel> {
  const { model, inputShapes, columns, fromLogits, threshold } = settings;
  const header = { fromLogits, threshold, columns, encoder: wholeEncoder(settings)?.toJSON() };
  const { exportOnnx } = await import('../compiler/export.ts');
  try {
    const onnx = await exportOnnx(model, inputShapes);
    return { header: { ...header, forward: await signatureOf(model, inputShapes) }, onnx };
  } catch (error) {
    return { header: { ...header, forward: { refusal: error instanceof Error ? error.message : String(error) } } };
  }
}

async function signatureOf(
  model: LayersModel,
  inputShapes: EstimatorSettings['inputShapes'],
): Promise<ForwardSignature> {
  const { inputIdsOf, roundedIdsOf, tensorSlots } = await import('../compiler/signature.ts');
  const { inputs, outputs } = tensorSlots({ model, inputShapes });
  const [ids, roundedIds] = [inputIdsOf(model), roundedIdsOf(model)];
  return {
    inputs: inputs.map((slot, input) => ({ ...slot, ids: ids[input], roundedIds: roundedIds[input] })),
    outputs: outputs.map(({ name, shape }) => ({ name, shape })),
  };
}
