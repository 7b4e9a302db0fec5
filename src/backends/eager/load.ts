import { pathToFileURL } from 'node:url';
import * as tf from '@tensorflow/tfjs';
import { normalisationsOf } from '../../model/frozen-normalisation.ts';
import '../../model/added/register.ts';
import { ensureBuilt, weightsOf } from '../../model/layers.ts';
import { type LossSpec, lossFunctionOf } from '../../model/losses.ts';
import type { Objective } from '../../model/objective.ts';
import type { EagerProgram } from '../programs.ts';

const NATIVE_BACKEND: string = '@tensorflow/tfjs-node';

/** Uses tfjs-node when it is installed and works. Its release 4.22 loads on Node 23 and later, but fails in kernels. */
async function chooseBackend(threads: number): Promise<void> {
  process.env.TF_NUM_INTRAOP_THREADS ??= String(threads);
  process.env.TF_NUM_INTEROP_THREADS ??= '1';
  process.env.TF_CPP_MIN_LOG_LEVEL ??= '2';
  // Outside production mode each executor would print tfjs's advice to install tfjs-node.
  const wasProduction = tf.env().getBool('PROD');
  tf.env().set('PROD', true);
  try {
    await import(NATIVE_BACKEND);
    await tf.setBackend('tensorflow');
    tf.tidy(() => void tf.sum(tf.reshape(tf.cast(tf.ones([2], 'int32'), 'float32'), [1, 2])));
  } catch {
    await tf.setBackend('cpu');
    tf.scalar(0).dispose();
  } finally {
    tf.env().set('PROD', wasProduction);
  }
}

/** Imports the user's module, and registers the tfjs classes that it exports. */
export async function importCustomCode(path: string): Promise<Record<string, unknown>> {
  const exported: Record<string, unknown> = await import(pathToFileURL(path).href).catch((cause: Error) => {
    throw new Error(`The "module" option names ${path}, which cannot be imported: ${cause.message}`, { cause });
  });
  const { classNameMap } = tf.serialization.SerializationMap.getMap();
  for (const value of Object.values(exported)) {
    if (typeof value !== 'function' || !(value.prototype instanceof tf.serialization.Serializable)) continue;
    const custom = value as tf.serialization.SerializableConstructor<tf.serialization.Serializable>;
    if (custom.className && !classNameMap[custom.className]) tf.serialization.registerClass(custom);
  }
  return exported;
}

let backendChosen: Promise<void> | undefined;

/** Rebuilds the program's model, with arbitrary weights, and its losses. */
export async function loadObjective(program: EagerProgram, threads: number): Promise<Objective> {
  backendChosen ??= chooseBackend(threads);
  await backendChosen;
  const sources: Record<string, Record<string, unknown>> = {
    losses: tf.losses,
    metrics: tf.metrics,
    module: program.module === undefined ? {} : await importCustomCode(program.module),
  };
  const losses = program.losses.map(({ from, name }) =>
    lossFunctionOf(from === 'name' ? name : (sources[from][name] as LossSpec), program.fromLogits),
  );
  const model = await tf.models.modelFromJSON({ modelTopology: JSON.parse(program.topology) });
  ensureBuilt(model);
  const { weights, masks, folds } = program.signature;
  // The topology does not record which nested models are frozen, so infer that from the moving statistics' roles.
  const unchanged = new Set(weightsOf(model).filter((_, index) => weights[index]?.role === 'frozen'));
  const frozenNormalisations = normalisationsOf(model).filter(({ movingMean }) => unchanged.has(movingMean));
  return { model, losses, lossWeights: program.lossWeights, masks, folds, frozenNormalisations };
}
