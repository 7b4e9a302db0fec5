import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { uniformSource } from '../../../shards/core/random.ts';
import { loadModel } from '../../estimator/load-model.ts';
import type { LossOption } from '../../estimator/options.ts';
import type { TabularEncoder } from '../../index.ts';
import { isRemote } from '../../storage/index.ts';
import { jobErrorAt } from '../job/error.ts';
import type { Job, PartSpec } from '../job/format.ts';
import { buildNetwork } from './network.ts';
import { tf } from './tensorflow.ts';

interface ModelModule {
  default(context: { tf: typeof tf; encoder: TabularEncoder }): tf.LayersModel | Promise<tf.LayersModel>;
  readonly loss?: LossOption;
}

export interface BuiltModel {
  readonly model: tf.LayersModel;
  readonly module?: string;
  readonly loss?: LossOption;
}

export function isModule(model: Job['model']): model is string {
  return typeof model === 'string' && /\.[cm]?[jt]s$/.test(model);
}

export async function importModelModule(path: string): Promise<ModelModule> {
  if (isRemote(path)) throw new Error(`The module ${path} is code, and code runs only from a local file. Download it.`);
  if (!existsSync(path)) throw new Error(`The module ${path} does not exist.`);
  const module = await import(pathToFileURL(resolve(path)).href).catch((cause) => {
    throw new Error(`The module ${path} cannot be imported: ${cause}`, { cause });
  });
  if (typeof module.default === 'function') return module;
  throw new Error(
    `${path} must export a function that builds the model: export default ({ tf, encoder }) => tf.sequential(…)`,
  );
}

export async function buildModel(
  source: readonly PartSpec[] | string,
  encoder: TabularEncoder,
  seed: number,
  fromLogits?: boolean,
): Promise<BuiltModel> {
  try {
    if (typeof source !== 'string')
      return { model: await seeded(seed, () => buildNetwork(encoder, source, fromLogits)) };
    if (/\.(json|keras)$/.test(source)) return { model: await seeded(seed, () => loadModel(source)) };
    if (!isModule(source))
      throw new Error(`${source} is neither a model.json nor a JavaScript module nor a .keras file.`);
    const module = await importModelModule(source);
    return { model: await seeded(seed, () => module.default({ tf, encoder })), module: source, loss: module.loss };
  } catch (error) {
    throw jobErrorAt(['model'], error);
  }
}

let lastBuild: Promise<unknown> = Promise.resolve();

/** The trials of a search build their models at the same time, and there is only one `Math.random`. */
function seeded<Result>(seed: number, build: () => Result | Promise<Result>): Promise<Result> {
  const built = lastBuild.then(() => withSeededRandom(seed, build));
  lastBuild = built.catch(() => {});
  return built;
}

/** tfjs has no global seed: an initialiser without one of its own takes it from `Math.random`. */
async function withSeededRandom<Result>(seed: number, build: () => Result | Promise<Result>): Promise<Result> {
  const { random } = Math;
  const uniformAt = uniformSource(seed);
  let drawn = 0;
  Math.random = () => uniformAt(drawn++);
  try {
    return await build();
  } finally {
    Math.random = random;
  }
}
