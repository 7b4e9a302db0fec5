/** Turns a Keras layer's options into those of tfjs, and refuses any that would be lost. */
import { type Config, camelCase, type KerasObject, Unsupported } from './format.ts';
import { ACTIVATIONS, CONSTRAINTS, isUnsetOr, type SharedLayer } from './shared-layers.ts';

/** Options that affect only initialisation or speed, or that the caller handles. None changes a prediction. */
const WITHOUT_EFFECT = new Set([
  ...['name', 'trainable', 'dtype', 'autocast', 'batch_input_shape', 'input_length'],
  ...['seed', 'unit_forget_bias', 'unroll', 'implementation', 'use_cudnn', 'flash_attention', 'fused'],
  ...['synchronized', 'renorm_momentum', 'query_shape', 'key_shape', 'value_shape'],
]);

export const isFromKeras = ({ module }: KerasObject): boolean =>
  module === undefined || /^(keras|tf_keras|tensorflow)(\.|$)/.test(module ?? '');

export function refuseOption(layer: string, option: string, value: unknown): never {
  const shown = (value as KerasObject)?.class_name ?? JSON.stringify(value);
  throw new Unsupported(
    layer,
    `has ${option}=${shown}, which tfjs would compute differently or not at all. Build the model without it.`,
  );
}

function activationFrom(value: unknown, kerasMajor: number): string | undefined {
  if (value === 'hard_sigmoid' && kerasMajor < 3) return 'hardSigmoid';
  return ACTIVATIONS.find(([keras]) => keras === value)?.[1];
}

function regularizerFrom(entry: KerasObject): Config | undefined {
  if (!isFromKeras(entry) || !['L1', 'L2', 'L1L2'].includes(entry.class_name)) return undefined;
  // tfjs takes a factor that is left out as 0.01.
  return { className: 'L1L2', config: { l1: entry.config.l1 ?? 0, l2: entry.config.l2 ?? 0 } };
}

function constraintFrom(entry: KerasObject): Config | undefined {
  if (!isFromKeras(entry) || !CONSTRAINTS.includes(entry.class_name)) return undefined;
  const config = Object.entries(entry.config).map(([key, value]) => [camelCase(key), value]);
  return { className: entry.class_name, config: Object.fromEntries(config) };
}

function valueFrom(option: string, value: unknown, kerasMajor: number): unknown {
  if (value === null) return null;
  if (option.endsWith('activation')) return activationFrom(value, kerasMajor);
  if (option.endsWith('_regularizer')) return regularizerFrom(value as KerasObject);
  if (option.endsWith('_constraint')) return constraintFrom(value as KerasObject);
  return typeof value === 'string' ? camelCase(value) : value;
}

/** An unknown option is accepted only if it is null or false, which is how Keras introduces new options. */
export function optionsFrom(config: Config, { options, fixed = {} }: SharedLayer, kerasMajor: number): Config {
  const converted: Config = {};
  for (const [option, value] of Object.entries(config)) {
    const refuse = (): never => refuseOption(config.name, option, value);
    if (options.includes(option)) {
      const inTfjs = valueFrom(option, value, kerasMajor);
      converted[camelCase(option)] = inTfjs === undefined ? refuse() : inTfjs;
    } else if (Object.hasOwn(fixed, option)) {
      if (!isUnsetOr(value, fixed[option])) refuse();
    } else if (value !== null && value !== false && !WITHOUT_EFFECT.has(option) && !option.endsWith('initializer')) {
      refuse();
    }
  }
  return converted;
}
