/** Reads how the layers of a Keras graph are called. Keras 2 and 3 write that differently. */
import { type Config, type KerasObject, Unsupported } from './format.ts';
import { refuseOption } from './import-options.ts';

/** Identifies a tensor by its layer's name, the index of the call, and the index of that call's output. */
export type CallOutput = readonly [layer: string, call: number, output: number];

export interface LayerCall {
  readonly inputs: readonly CallOutput[];
  /** The layer to create. For arithmetic such as `x + y` or `x * 2`, an equivalent layer. */
  readonly entry: KerasObject;
  readonly isArithmetic?: boolean;
  readonly useCausalMask?: boolean;
  /** Keras 3 also serialises the masks that it propagates implicitly. */
  readonly masks: readonly CallOutput[];
  readonly training?: boolean | null;
}

const isSource = (value: unknown): value is CallOutput =>
  Array.isArray(value) && typeof value[0] === 'string' && typeof value[1] === 'number';

/** The tensors that a nested structure refers to. A dictionary's entries are ordered by key, as in Python. */
export function sourcesIn(value: unknown): CallOutput[] {
  if (isSource(value)) return [value];
  if (!value || typeof value !== 'object') return [];
  const { class_name, config } = value as Config;
  if (class_name === '__keras_tensor__') return [config.keras_history];
  if (Array.isArray(value)) return value.flatMap(sourcesIn);
  return Object.keys(value)
    .sort()
    .flatMap((key) => sourcesIn((value as Config)[key]));
}

function argumentsOf(node: unknown): { args: unknown[]; kwargs: Config } {
  if ((node as Config).args) return node as { args: unknown[]; kwargs: Config };
  const sources = sourcesIn(node) as unknown as [string, number, number, Config?][];
  const [[layer, , constant, kwargs = {}]] = sources;
  return { args: [layer === '_CONSTANT_VALUE' ? constant : sources], kwargs };
}

/** Keras 3 saves an operator as an operation, which unlike a layer is not `trainable`. Keras 2 wraps it in a layer. */
export function isOperation({ class_name, config, module }: KerasObject, kerasMajor: number): boolean {
  if (module !== undefined) return /^keras\.(src\.)?ops\b/.test(module ?? '');
  return (
    kerasMajor >= 3 &&
    !('trainable' in config) &&
    !/^(InputLayer|Sequential|Functional|SpatialDropout.D)$/.test(class_name)
  );
}

const KERAS_2_OPERATORS = new Map([
  ['__operators__.add', 'Add'],
  ['math.add', 'Add'],
  ['math.subtract', 'Subtract'],
  ['math.multiply', 'Multiply'],
  ['math.truediv', 'Divide'],
]);

function rescalingFor(operator: string, [left, right]: readonly unknown[]): Config | undefined {
  const isFirst = typeof left === 'number';
  const number = isFirst ? left : right;
  if (typeof number !== 'number') return undefined;
  if (operator === 'Add') return { scale: 1, offset: number };
  if (operator === 'Multiply') return { scale: number };
  if (operator === 'Subtract') return isFirst ? { scale: -1, offset: number } : { scale: 1, offset: -number };
  return /^(True)?Divide$/.test(operator) && !isFirst ? { scale: 1 / number } : undefined;
}

function arithmetic(name: string, operator: string, operands: readonly unknown[]): LayerCall {
  const inputs = sourcesIn(operands);
  const rescaling = operands.length === 2 && inputs.length === 1 ? rescalingFor(operator, operands) : undefined;
  if (!rescaling && !(inputs.length === 2 && /^(Add|Multiply)$/.test(operator))) {
    throw new Unsupported(
      name,
      `is the operation ${operator}, which has no tfjs layer. Replace it with layers in Keras.`,
    );
  }
  const entry = { class_name: rescaling ? 'Rescaling' : operator, config: { name, ...rescaling } };
  return { inputs, entry, isArithmetic: true, masks: [] };
}

export function callOf(entry: KerasObject, node: unknown, kerasMajor: number): LayerCall {
  const { class_name: className, config } = entry;
  const { args, kwargs } = argumentsOf(node);
  if (className === 'TFOpLambda') {
    return arithmetic(config.name, KERAS_2_OPERATORS.get(config.function) ?? config.function, [args[0], kwargs.y]);
  }
  if (isOperation(entry, kerasMajor)) return arithmetic(config.name, className, args);

  const { inputs, sequences, query, value, key, initial_state, use_causal_mask, training, ...others } = kwargs;
  const { mask, query_mask, value_mask, key_mask, ...unknown } = others;
  for (const [option, given] of Object.entries(unknown)) {
    if (given && className !== 'Lambda') refuseOption(config.name, option, sourcesIn(given)[0]?.[0] ?? given);
  }
  return {
    entry,
    inputs: sourcesIn([args, inputs, sequences, query, value, key, initial_state]),
    useCausalMask: use_causal_mask ?? false,
    masks: sourcesIn([mask, query_mask, value_mask, key_mask]),
    training,
  };
}
