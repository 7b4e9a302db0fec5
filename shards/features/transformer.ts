import { replaceFile } from '../../src/storage/index.ts';
import type { XShards } from '../xshards.ts';
import { type StoredTransformer, stored } from './stored.ts';

/** A fitted preprocessing step. Each kind has static `fit`, `fromJSON` and `load`. */
export abstract class Transformer<State extends object> {
  readonly #kind: string;
  /** @internal */
  readonly state: State;

  protected constructor(kind: string, state: State) {
    this.#kind = kind;
    this.state = state;
  }

  /** New shards with the step applied. `data` is unchanged. */
  abstract transform(data: XShards): Promise<XShards>;

  /** A transformer of the same class with another state. @internal */
  withState(state: State): this {
    return Reflect.construct(this.constructor, [this.#kind, state]);
  }

  /** The fitted state, for `fromJSON`. */
  toJSON(): StoredTransformer {
    return stored(this.#kind, structuredClone(this.state));
  }

  /** Writes one JSON file, for `load`. */
  save(path: string): Promise<void> {
    return replaceFile(path, `${JSON.stringify(this.toJSON())}\n`);
  }
}
