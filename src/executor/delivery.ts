import { asBytes } from '../cluster/wire/frames.ts';

/** Writes the bytes of one message across the arrays that are to hold it. */
export class Delivery {
  filled = 0;
  readonly #targets: Uint8Array[];
  #index = 0;
  #offset = 0;

  constructor(targets: readonly ArrayBufferView[]) {
    this.#targets = targets.filter((target) => target.byteLength > 0).map(asBytes);
  }

  /** A view of where the next bytes go, at most `limit` long. */
  window(limit: number): Uint8Array {
    return this.#targets[this.#index].subarray(this.#offset, this.#offset + limit);
  }

  write(bytes: Uint8Array): void {
    for (let at = 0; at < bytes.length; ) {
      const target = this.#targets[this.#index];
      const count = Math.min(bytes.length - at, target.length - this.#offset);
      if (count <= 0) throw new RangeError('The memory that a message was arriving in has been detached.');
      const inPlace = bytes.buffer === target.buffer && bytes.byteOffset + at === target.byteOffset + this.#offset;
      if (!inPlace) target.set(count === bytes.length ? bytes : bytes.subarray(at, at + count), this.#offset);
      at += count;
      this.#offset += count;
      if (this.#offset === target.length) {
        this.#index++;
        this.#offset = 0;
      }
    }
    this.filled += bytes.length;
  }
}
