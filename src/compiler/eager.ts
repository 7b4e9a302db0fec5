/** Describes a model to the tfjs engine, which rebuilds it on each executor. */

import * as tf from '@tensorflow/tfjs';
import { importCustomCode } from '../backends/eager/load.ts';
import type { EagerProgram, LossReference } from '../backends/programs.ts';
import { ADDED_CLASS_NAMES } from '../model/added/register.ts';
import { layersOf } from '../model/layers.ts';
import type { LossSpec } from '../model/losses.ts';
import type { Signature } from '../plan/signature.ts';
import type { CompileRequest } from './request.ts';

/** tfjs names its classes like their factories, apart from case. */
const BUILT_IN_CLASSES = new Set(
  [tf.layers, tf.constraints, tf.initializers, tf.regularizers]
    .flatMap(Object.keys)
    .concat('model', 'sequential', 'functional', ...ADDED_CLASS_NAMES)
    .map((name) => name.toLowerCase()),
);

function customClassesOf(topology: string): string[] {
  const names = new Set<string>();
  JSON.parse(topology, (key, value) => {
    if (key === 'class_name' && !BUILT_IN_CLASSES.has(value.toLowerCase())) names.add(value);
    return value;
  });
  return [...names];
}

function referenceTo(loss: LossSpec, exported: Record<string, unknown>): LossReference | undefined {
  if (typeof loss === 'string') return { from: 'name', name: loss };
  const sources = [
    ['losses', tf.losses],
    ['metrics', tf.metrics],
    ['module', exported],
  ] as const;
  for (const [from, members] of sources) {
    const name = Object.entries(members).find(([, member]) => member === loss)?.[0];
    if (name) return { from, name };
  }
  // A bundler or a test runner may have given the caller a copy of the module.
  return typeof exported[loss.name] === 'function' ? { from: 'module', name: loss.name } : undefined;
}

/** `cause` says why the model runs on this engine, when that was not the user's choice. */
export async function eagerProgram(
  request: CompileRequest,
  signature: Signature,
  cause?: string,
): Promise<EagerProgram> {
  const { model, module, losses = [], lossWeights, fromLogits = false } = request;
  const exported = module === undefined ? {} : await importCustomCode(module);
  const { classNameMap } = tf.serialization.SerializationMap.getMap();
  const nameless = layersOf(model).filter((layer) => !layer.getClassName());
  const topology = nameless.length > 0 ? '{}' : (model.toJSON() as string);
  const references = losses.map((loss) => referenceTo(loss, exported));
  const missing = [
    ...nameless.map((layer) => `the class ${layer.constructor.name} (which needs a static className)`),
    ...customClassesOf(topology)
      .filter((name) => module === undefined || !classNameMap[name])
      .map((name) => `the class ${name}`),
    ...losses.flatMap((loss, i) => (references[i] ? [] : `the loss function ${(loss as () => unknown).name}`.trim())),
  ];
  if (missing.length > 0) {
    const lead = cause
      ? `The model cannot be compiled: ${cause}. It needs the tfjs engine, where`
      : 'On the tfjs engine';
    const fix = module === undefined ? 'a module, and pass its path as the `module` option' : module;
    throw new TypeError(
      `${lead} executors import custom code, and they cannot find ${missing.join(', ')}. Export each from ${fix}.`,
    );
  }
  return {
    engine: 'tfjs',
    signature,
    topology,
    losses: references as LossReference[],
    lossWeights,
    fromLogits,
    module,
  };
}
