/** The JSON in which Keras describes a model, and the names under which it stores weights. */

// biome-ignore lint/suspicious/noExplicitAny: each class has options of its own, which its tfjs constructor checks.
export type Config = Record<string, any>;

export interface KerasObject {
  readonly class_name: string;
  readonly config: Config;
  /** The Python module. Keras 2 and the tfjs converter leave it out. */
  readonly module?: string | null;
  readonly name?: string;
  readonly inbound_nodes?: readonly unknown[];
}

export interface KerasWeight {
  readonly shape: readonly number[];
  readonly values: Float32Array;
}

/** By path in the HDF5 file, or by name in a `model.json`. */
export type KerasWeights = Map<string, KerasWeight>;

/** Thrown for a layer that would compute differently, or not at all, after translation. */
export class Unsupported extends Error {
  constructor(layer: string, cause: string) {
    super(`layer "${layer}" ${cause}`);
  }
}

export const snakeCase = (name: string): string =>
  name
    .replace(/(.)([A-Z][a-z]+)/g, '$1_$2')
    .replace(/([a-z])([A-Z])/g, '$1_$2')
    .toLowerCase();

export const camelCase = (name: string): string => name.replace(/_(\w)/g, (_, letter) => letter.toUpperCase());

/** Keras stores a list of layers by class and count, not by their names: dense, dense_1, conv2d. */
export function groupNames(classNames: readonly string[]): string[] {
  const counts = new Map<string, number>();
  return classNames.map(snakeCase).map((name) => {
    const count = counts.get(name) ?? 0;
    counts.set(name, count + 1);
    return count === 0 ? name : `${name}_${count}`;
  });
}

/** Makes names unique by adding numeric suffixes. */
export class UniqueNames {
  readonly #nextSuffix = new Map<string, number>();

  take(wanted: string): string {
    let [name, suffix] = [wanted, this.#nextSuffix.get(wanted) ?? 2];
    while (this.#nextSuffix.has(name)) name = `${wanted}_${suffix++}`;
    this.#nextSuffix.set(name, 2).set(wanted, suffix);
    return name;
  }
}
