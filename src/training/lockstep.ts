import { deserialize, serialize } from 'node:v8';
import type { Group, Summable } from './collectives.ts';

/**
 * Collectives for a user's own loop. Before each one, the ranks tell each other which call they are making, so a rank
 * that makes a different call, or has returned, causes an error instead of a deadlock.
 */
export class Lockstep {
  readonly #group: Group;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(group: Group) {
    this.#group = group;
  }

  /** Runs `work` once all ranks have come to the same `call`. Calls that were not awaited keep their order. */
  together<Result>(call: string, work: (group: Group) => Promise<Result> | Result): Promise<Result> {
    const result = this.#queue.then(async () => {
      await this.#agree(call);
      return work(this.#group);
    });
    // After a mismatch the messages are out of sync, so every later call fails too, even if the user caught this error.
    this.#queue = result;
    result.catch(() => {});
    return result;
  }

  allReduce<Value extends number | Summable>(value: Value, op: 'sum' | 'mean' = 'sum'): Promise<Value> {
    if (op !== 'sum' && op !== 'mean') throw new RangeError(`allReduce can 'sum' or take the 'mean', not '${op}'.`);
    const isNumber = typeof value === 'number';
    if (!isNumber && ![Float32Array, Float64Array, Int32Array].some((type) => value instanceof type)) {
      throw new TypeError('allReduce takes a number, a Float32Array, a Float64Array or an Int32Array.');
    }
    if (op === 'mean' && value instanceof Int32Array) {
      throw new TypeError('The mean of an Int32Array would be cut to whole numbers. Pass a Float64Array.');
    }
    const values = isNumber ? Float64Array.of(value) : (value as Summable).slice();
    const shape = isNumber ? 'a number' : `${values.constructor.name}(${values.length})`;
    return this.together(`called allReduce(${shape}, '${op}')`, async (group) => {
      await group.sum(values);
      if (op === 'mean') for (let index = 0; index < values.length; index++) values[index] /= group.size;
      return (isNumber ? values[0] : values) as Value;
    });
  }

  broadcast<Value>(value: Value, root = 0): Promise<Value> {
    const { rank, size } = this.#group;
    if (!Number.isInteger(root) || root < 0 || root >= size) {
      throw new RangeError(`broadcast: the root must be a rank from 0 to ${size - 1}, but is ${root}.`);
    }
    const bytes = rank === root ? serialize(value) : undefined;
    return this.together(`called broadcast from rank ${root}`, async (group) => {
      if (!bytes) return deserialize(await group.receive(root));
      await Promise.all(group.peers.map((peer) => group.send(peer, [bytes])));
      return value;
    });
  }

  async #agree(call: string): Promise<void> {
    const group = this.#group;
    const calls = await group.gather(call);
    for (const peer of group.peers) {
      if (calls[peer] === call) continue;
      throw new Error(
        `Rank ${group.rank} ${call} where rank ${peer} ${calls[peer]}. ` +
          'Every rank must make the same collective calls in the same order, and none may return before the others.',
      );
    }
  }
}
