/** Builds a tfjs model from a Keras description and its weights. */
import * as tf from '@tensorflow/tfjs';
import { variableOf } from '../model/layers.ts';
import { withOverrides } from '../model/override.ts';
import type { Config, KerasObject, KerasWeights } from './format.ts';
import { type ExpectedWeight, importModel } from './import-model.ts';
import { unwrapped } from './json.ts';

export interface KerasModel {
  readonly description: Config;
  readonly version: string;
  readonly weights: KerasWeights;
}

/** Allows for weights stored in the description itself, and lets a wrong shape be reported as a wrong shape. */
const SPARE_VALUES = 2 ** 22;

/** Stops a small file that declares huge layers from exhausting memory. */
function withinStoredSize<Result>(weights: KerasWeights, build: () => Result): Result {
  let remaining = [...weights.values()].reduce((total, { values }) => total + values.length, SPARE_VALUES);
  const prototype = tf.layers.Layer.prototype as unknown as { addWeight(...args: unknown[]): unknown };
  const add = prototype.addWeight;
  function addWeight(this: tf.layers.Layer, ...args: unknown[]): unknown {
    remaining -= tf.util.sizeFromShape(args[1] as number[]);
    if (!(remaining >= 0)) throw new RangeError(`layer "${this.name}" needs more weights than the file holds.`);
    return add.apply(this, args);
  }
  return withOverrides(prototype, { addWeight }, build);
}

/** Normalises a path. Early Keras releases named the same groups differently, and used backslashes on Windows. */
const normalisedPath = (path: string): string =>
  path
    .split(/[/\\]/)
    .map((group) => group.replace(/^_(layer_checkpoint_dependencies$)?/, ''))
    .filter((group) => !['', 'layers', 'vars'].includes(group))
    .join('/');

/** Training state, which predictions do not need. */
const IS_STATE =
  /^(_?(optimizer|metrics|compile_metrics)\/)|(^|\/)(count|seed_generator_state)$|(^|\/)normalization(_\d+)?\/2$/;

type Finder = (expected: ExpectedWeight) => string[];

/** A `.keras` file identifies weights by position. */
function byPath(names: readonly string[]): Finder {
  const stored = new Map(names.map((name) => [normalisedPath(name), name]));
  return ({ path }) => [stored.get(normalisedPath(path)) ?? []].flat();
}

/** A file converted from `.h5` identifies weights by name, with scopes that vary between Keras releases. */
function byName(names: readonly string[]): Finder {
  const byScope = new Map<string, string[]>();
  for (const name of names) {
    for (const scope of new Set(name.split('/'))) byScope.get(scope)?.push(name) ?? byScope.set(scope, [name]);
  }
  return ({ weight, owners, scopes }) => {
    const kind = weight.originalName.split('/').at(-1) as string;
    const kinds = kind === 'depthwise_kernel' ? [kind, 'kernel'] : [kind];
    const owner = owners.at(-1) as string;
    const within = (name: string): string[] => `/${name}`.split(`/${owner}/`).slice(1).join('/').split('/');
    const hasScope = (name: string, scope: string): boolean =>
      within(name).some((each) => (scope.endsWith('*') ? each.startsWith(scope.slice(0, -1)) : each === scope));
    let found = (byScope.get(owner.split('/')[0]) ?? []).filter(
      (name) => kinds.includes(within(name).at(-1) as string) && scopes.every((scope) => hasScope(name, scope)),
    );
    for (const model of owners.slice(0, -1).reverse()) {
      const narrowed = found.filter((name) => name.split('/').includes(model));
      if (found.length > 1 && narrowed.length > 0) found = narrowed;
    }
    // Keras 2 gives the statistics of a Normalization no scope.
    return found.length === 0 && /^(mean|variance)$/.test(kind) ? names.filter((name) => name === kind) : found;
  };
}

/** Assigns each weight of an imported model its stored values. None may be missing, ambiguous or left over. */
function assignStored(expected: readonly ExpectedWeight[], stored: KerasWeights): void {
  const names = [...stored.keys()].filter((name) => !IS_STATE.test(normalisedPath(name)));
  const find = names.every((name) => /[/\\]\d+$/.test(name)) ? byPath(names) : byName(names);
  const unused = new Set(names);
  for (const each of expected) {
    const { weight, owners, isOptional } = each;
    if (isOptional) continue;
    const subject = `the ${weight.originalName.split('/').at(-1)} of layer "${owners.at(-1)}"`;
    const found = find(each);
    if (found.length > 1)
      throw new Error(`${subject} could be any of ${found.join(', ')}. Give the layers distinct names.`);
    const source = unused.delete(found[0]) ? stored.get(found[0]) : undefined;
    if (!source) throw new Error(`${subject} is not among its weights.`);
    if (String(source.shape) !== String(weight.shape)) {
      throw new Error(`${subject} has the shape [${source.shape}], where the layer needs [${weight.shape}].`);
    }
    if (source.values.includes(Number.NaN)) {
      throw new Error(`${subject} holds NaN, because training diverged or the file is damaged.`);
    }
    // The layer's own `setWeights` would apply its constraint.
    tf.tidy(() => variableOf(weight).assign(tf.tensor(source.values, [...source.shape])));
  }
  const [left] = unused;
  if (left) throw new Error(`its weight "${left}" belongs to no layer, so the model would compute something else.`);
}

export function modelFromKeras({ description, version, weights }: KerasModel): tf.LayersModel {
  const major = Number.parseInt(version, 10);
  if (major !== 2 && major !== 3)
    throw new Error(`it is from Keras ${version}, and shardfit reads only Keras 2 and 3 files.`);
  const { model, expected, warnings } = withinStoredSize(weights, () =>
    importModel(unwrapped(description) as KerasObject, major),
  );
  assignStored(expected, weights);
  for (const warning of warnings) process.emitWarning(warning);
  return model;
}

/** The weights of a `model.json`, with any quantisation undone. */
export function storedWeightsOf({ weightData, weightSpecs = [] }: tf.io.ModelArtifacts): KerasWeights {
  const stored: KerasWeights = new Map();
  const names = new Set<string>();
  for (const { name } of weightSpecs) {
    if (names.has(name)) throw new Error(`it has two weights named "${name}". Load the .keras file instead.`);
    names.add(name);
  }
  tf.tidy(() => {
    for (const [name, tensor] of Object.entries(tf.io.decodeWeights(weightData ?? [], weightSpecs))) {
      stored.set(name, { shape: tensor.shape, values: Float32Array.from(tensor.dataSync()) });
    }
  });
  return stored;
}
