import * as tf from '@tensorflow/tfjs';

interface LayerJson {
  readonly config: { readonly name: string; batch_input_shape?: (number | null)[] };
}

/** A copy of the model, with new weights, whose first input is a vector of length `width`. */
export async function withInputWidth(model: tf.LayersModel, width: number): Promise<tf.LayersModel> {
  const modelTopology = JSON.parse(model.toJSON() as string);
  const layers: LayerJson[] = modelTopology.config.layers;
  // A sequential model has no input layer of its own, and its first layer holds the shape.
  const first = layers.find(({ config }) => config.name === model.inputs[0].sourceLayer.name) ?? layers[0];
  first.config.batch_input_shape = [null, width];
  return tf.models.modelFromJSON({ modelTopology });
}
