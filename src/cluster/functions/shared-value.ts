import { randomUUID } from 'node:crypto';
import { deserialize, serialize } from 'node:v8';
import type { Parcel } from './contract.ts';
import { readOnly, uncloneableIn } from './plain-data.ts';

/**
 * A read-only value for transforms, such as a large lookup table. It is sent to each executor once, where an ordinary
 * argument or outer variable is copied for every partition.
 */
export class SharedValue<Value> {
  /** @internal */
  readonly parcel: Parcel;
  #opened?: { value: Value };

  constructor(value: Value) {
    const uncloneable = uncloneableIn(value);
    if (uncloneable !== undefined) {
      throw new TypeError(
        `A SharedValue cannot hold ${uncloneable}. Use plain objects, arrays, Maps, Sets, Dates and typed arrays.`,
      );
    }
    this.parcel = { id: randomUUID(), bytes: serialize(value) };
  }

  /** The value as it was when it was shared. */
  get value(): Value {
    this.#opened ??= openParcel(this.parcel) as { value: Value };
    return this.#opened.value;
  }
}

export function openParcel({ bytes }: Parcel): { readonly value: unknown } {
  // The bytes are copied because deserialized typed arrays are views of them.
  return readOnly({ value: deserialize(new Uint8Array(bytes)) });
}
