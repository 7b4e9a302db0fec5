import { deserialize, serialize } from 'node:v8';
import type { Channel, TaskContext } from '../cluster/contract.ts';
import { evenCut } from './aggregation/slices.ts';

export type Summable = Float32Array | Float64Array | Int32Array;

// Below this, one hop with the whole array beats two hops with a slice each.
const MAX_VALUES_FOR_ONE_HOP = 1024;

/** Collective operations over one channel. Every rank must make the same calls in the same order. */
export class Group {
  readonly rank: number;
  readonly size: number;
  /** The other ranks, starting after this one, so that they do not all send to the same executor first. */
  readonly peers: readonly number[];
  /** Aborts with the task. */
  readonly signal: AbortSignal;
  readonly #channel: Channel;
  readonly #executorIds: readonly number[];

  constructor(context: TaskContext, channel: string, executorIds: readonly number[], rank: number) {
    this.rank = rank;
    this.size = executorIds.length;
    this.peers = Array.from({ length: this.size - 1 }, (_, index) => (rank + 1 + index) % this.size);
    this.signal = context.signal;
    this.#channel = context.channel(channel);
    this.#executorIds = executorIds;
  }

  get bytesSent(): number {
    return this.#channel.bytesSent;
  }

  send(rank: number, parts: readonly ArrayBufferView[]): Promise<void> {
    return this.#channel.send(this.#executorIds[rank], parts);
  }

  receive(rank: number): Promise<Uint8Array> {
    return this.#channel.receive(this.#executorIds[rank]);
  }

  receiveInto(rank: number, targets: readonly ArrayBufferView[]): Promise<number> {
    return this.#channel.receiveInto(this.#executorIds[rank], targets);
  }

  /** Every rank's `value`, in rank order. */
  async gather<Value>(value: Value): Promise<Value[]> {
    const bytes = serialize(value);
    const [values] = await Promise.all([
      Promise.all(
        this.#executorIds.map(async (_, rank) => (rank === this.rank ? value : deserialize(await this.receive(rank)))),
      ),
      ...this.peers.map((peer) => this.send(peer, [bytes])),
    ]);
    return values;
  }

  /** Replaces `values` with their sum over all ranks: the same bits on each. */
  async sum<Values extends Summable>(values: Values): Promise<Values> {
    if (this.size === 1) return values;
    const sliced = values.length > MAX_VALUES_FOR_ONE_HOP;
    const partOf = (rank: number): Summable =>
      sliced ? values.subarray(...evenCut(values.length, this.size, rank)) : values;
    const own = partOf(this.rank);
    const parts = Array.from({ length: this.size }, () => own.slice());
    await this.swap(partOf, (rank) => parts[rank]);
    // Float addition depends on order. Summing by rank keeps network timing out of the result.
    own.set(parts[0]);
    for (const part of parts.slice(1)) for (let index = 0; index < own.length; index++) own[index] += part[index];
    if (sliced) await this.swap(() => own, partOf);
    return values;
  }

  /** Sends one array to each peer and receives one from each. */
  async swap(outgoing: (rank: number) => ArrayBufferView, incoming: (rank: number) => ArrayBufferView): Promise<void> {
    await Promise.all(
      this.peers.flatMap((rank) => [this.receiveInto(rank, [incoming(rank)]), this.send(rank, [outgoing(rank)])]),
    );
  }
}
