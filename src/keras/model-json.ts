/** Checks a tfjs `model.json` before tfjs reads it. */
import { isAbsolute } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import '../model/added/register.ts';
import { type Config, type KerasObject, Unsupported } from './format.ts';

/** The release of Keras that a converted model comes from. Undefined for one that tfjs saved. */
export function kerasVersionOf({ modelTopology }: Config): string | undefined {
  return /^\d/.test(modelTopology.keras_version) ? modelTopology.keras_version : undefined;
}

export const descriptionIn = ({ modelTopology }: Config): Config => modelTopology.model_config ?? modelTopology;

export function checkModelJson(json: Config): void {
  const { format, modelTopology, weightsManifest } = json;
  if (format === 'graph-model' || modelTopology?.node) {
    throw new Error(
      'it is a graph model, which has no layers to train. Convert the original with --output_format=tfjs_layers_model, ' +
        'or load its .keras file.',
    );
  }
  if (!modelTopology) throw new Error('it has no modelTopology, so it is not a tfjs model.json.');
  if (!Array.isArray(weightsManifest)) throw new Error('it lists no weights. Save the model with its weights.');
  for (const path of weightsManifest.flatMap(({ paths }) => paths)) {
    if (isAbsolute(path) || path.split(/[/\\]/).includes('..'))
      throw new Error(`it names the file ${path}, outside its folder.`);
  }
  if (!kerasVersionOf(json)) checkLayer(descriptionIn(json) as KerasObject);
}

function checkLayer({ class_name: className, config }: KerasObject): void {
  if (!Object.hasOwn(tf.serialization.SerializationMap.getMap().classNameMap, className)) {
    throw new Unsupported(
      config?.name,
      `is of the class ${className}, which tfjs does not know. Pass that class to tf.serialization.registerClass first.`,
    );
  }
  if (!['Model', 'Functional', 'Sequential'].includes(className)) return;
  const layers: KerasObject[] = Array.isArray(config) ? config : config.layers;
  layers.forEach(checkLayer);
  if (className !== 'Sequential') checkConnected(layers);
}

/** tfjs would loop forever on a layer whose input is never produced. */
function checkConnected(layers: readonly KerasObject[]): void {
  const hasOwnCall = ({ class_name }: KerasObject): boolean =>
    /^(InputLayer|Model|Functional|Sequential)$/.test(class_name);
  const made = new Map(layers.map((layer) => [layer.name, hasOwnCall(layer) ? 1 : 0]));
  let waiting = layers.flatMap(({ name, inbound_nodes = [] }) =>
    inbound_nodes.map((inputs) => ({ name, inputs: inputs as [string, number][] })),
  );
  while (waiting.length > 0) {
    const left = waiting.filter(({ name, inputs }) => {
      const isReady = inputs.every(([source, call]) => call < (made.get(source) ?? 0));
      if (isReady && inputs.length > 0) made.set(name, (made.get(name) ?? 0) + 1);
      return !isReady;
    });
    if (left.length === waiting.length)
      throw new Unsupported(String(left[0].name), 'takes an input that no layer gives.');
    waiting = left;
  }
}
