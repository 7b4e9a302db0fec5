import type { SparseGradient } from '../../backends/contract.ts';
import type { Arena } from '../../optim/arena.ts';
import { type VectorKernels, vectorKernels } from '../../optim/vectors.ts';
import type { Group } from '../collectives.ts';
import type { ExchangeOptions } from './exchange.ts';
import { type RankPart, rowsIn } from './parts.ts';
import { joinedRanges, type Piece, sizeOfRole, totalLength } from './slices.ts';

interface SocketOptions extends ExchangeOptions {
  readonly arena: Arena;
  readonly weights: Float32Array;
  readonly gradients: Float32Array;
  /** By rank. */
  readonly parts: readonly RankPart[];
}

/** The buffers for one remote rank, allocated once so that a step allocates none. */
interface Mailbox {
  /** That rank's gradients for the pieces that this rank updates, end to end. */
  readonly gradients: Float32Array;
  readonly packed?: Uint16Array;
  /** The parts of the message to that rank and of the one from it. */
  readonly outgoing: ArrayBufferView[];
  readonly incoming: ArrayBufferView[];
}

/** The part of the exchange that involves remote ranks. */
export class SocketExchange {
  readonly #options: SocketOptions;
  readonly #kernels: VectorKernels;
  /** By rank; only remote ranks have one. */
  readonly #mailboxes: Mailbox[] = [];
  /** By rank, the dense weights that it updates. */
  readonly #slices: Float32Array[][];
  readonly #packed: Uint16Array | undefined;
  #pending: Promise<unknown>[] = [];

  constructor(options: SocketOptions) {
    const { signature, slicing, team, arena, weights, parts } = options;
    this.#options = options;
    this.#kernels = vectorKernels(arena);
    this.#packed = options.bfloat16 ? arena.uint16s(sizeOfRole(signature, 'dense')) : undefined;
    this.#slices = parts.map((_, rank) => viewsOf(weights, slicing.pieces[rank]));
    for (const peer of team.remote) this.#mailboxes[peer] = this.#mailboxFor(peer);
  }

  /** Where a remote rank's gradient of a dense piece that this rank updates arrives. */
  gradientFrom(peer: number, { weight, start, end }: Piece): Float32Array {
    const received = this.#options.slicing.pieces[this.#options.team.rank];
    const index = received.findIndex((piece) => piece.weight === weight);
    const from = totalLength(received.slice(0, index)) + start - received[index].start;
    return this.#mailboxes[peer].gradients.subarray(from, from + end - start);
  }

  /** Sends this rank's gradients, and waits for what the remote ranks send to this one. */
  async collect(group: Group, sparse: readonly SparseGradient[]): Promise<void> {
    const { team, parts } = this.#options;
    if (this.#packed) this.#pack(this.#packed);
    for (const peer of team.remote) {
      const { incoming, outgoing } = this.#mailboxes[peer];
      this.#await(group.receiveInto(peer, incoming));
      this.#await(group.send(peer, outgoing));
    }
    const dense = this.#pending;
    this.#pending = [];
    if (sparse.length > 0) for (const peer of team.proxies) this.#await(group.send(peer, arraysOf(sparse)));
    await Promise.all(dense);
    if (sparse.length > 0) {
      for (const peer of team.represented) {
        this.#await(group.receiveInto(peer, arraysOf(sparse.map((_, table) => rowsIn(parts[peer], table)))));
      }
      await Promise.all(this.#pending.splice(0));
    }
    for (const peer of team.remote) {
      const { gradients, packed } = this.#mailboxes[peer];
      if (packed) this.#kernels.fromBfloat16(gradients, packed);
    }
  }

  /** Sends this rank's updated slice to every other copy of the weights, and receives slices into this one. */
  publish(group: Group): Promise<unknown> {
    const { rank, represented, proxies } = this.#options.team;
    for (const peer of represented) this.#pending.push(group.receiveInto(peer, this.#slices[peer]));
    for (const peer of proxies) this.#pending.push(group.send(peer, this.#slices[rank]));
    return Promise.all(this.#pending.splice(0));
  }

  #mailboxFor(peer: number): Mailbox {
    const { slicing, team, arena, gradients, parts } = this.#options;
    const received = arena.floats(totalLength(slicing.pieces[team.rank]));
    const packed = this.#packed && arena.uint16s(received.length);
    // The loss and the moving statistics go in the same message as the gradients, so they cost no extra hop.
    const trailerOf = (rank: number): ArrayBufferView[] => [parts[rank].header, parts[rank].state];
    const outgoing = [...viewsOf(this.#packed ?? gradients, slicing.pieces[peer]), ...trailerOf(team.rank)];
    const incoming = [packed ?? received, ...trailerOf(peer)];
    return { gradients: received, packed, outgoing, incoming };
  }

  #await(transfer: Promise<unknown>): void {
    // `collect` reports a failure. Until then it must not count as unhandled.
    transfer.catch(() => {});
    this.#pending.push(transfer);
  }

  #pack(packed: Uint16Array): void {
    const { slicing, team, gradients } = this.#options;
    const pieces = slicing.sliced ? slicing.pieces.flat() : slicing.pieces[team.rank];
    for (const [start, end] of joinedRanges(pieces)) {
      this.#kernels.toBfloat16(packed.subarray(start, end), gradients.subarray(start, end));
    }
    // Where each executor repeats the update, it must sum the same rounded values as its peers, or the weights diverge.
    if (slicing.sliced) return;
    for (const [start, end] of joinedRanges(pieces)) {
      this.#kernels.fromBfloat16(gradients.subarray(start, end), packed.subarray(start, end));
    }
  }
}

function arraysOf(sparse: readonly SparseGradient[]): ArrayBufferView[] {
  return sparse.flatMap(({ ids, rows }) => [ids, rows]);
}

function viewsOf<Vector extends Float32Array | Uint16Array>(vector: Vector, pieces: readonly Piece[]): Vector[] {
  return joinedRanges(pieces).map(([start, end]) => vector.subarray(start, end) as Vector);
}
