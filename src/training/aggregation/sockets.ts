import type { SparseGradient } from '../../backends/contract.ts';
import type { Arena } from '../../optim/arena.ts';
import { type VectorKernels, vectorKernels } from '../../optim/vectors.ts';
import type { Signature } from '../../plan/signature.ts';
import type { Group } from '../collectives.ts';
import { type Part, rowsIn } from './parts.ts';
import { densePiecesOf, joinedRanges, lengthOf, type Piece, type SlicePlan, sizeOfRole } from './slices.ts';
import type { Team } from './team.ts';

export interface SocketOptions {
  readonly signature: Signature;
  readonly plan: SlicePlan;
  readonly team: Team;
  readonly arena: Arena;
  readonly weights: Float32Array;
  readonly gradients: Float32Array;
  /** By rank. */
  readonly parts: readonly Part[];
  readonly bfloat16: boolean;
}

/** The buffers for one remote rank, cut once so that a step allocates none. */
interface Mailbox {
  /** That rank's gradients for the pieces that this rank updates, end to end. */
  readonly gradients: Float32Array;
  readonly packed?: Uint16Array;
  /** For each stage, the parts of the message to that rank and of the one from it. */
  readonly outgoing: ArrayBufferView[][];
  readonly incoming: ArrayBufferView[][];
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
  #stagesSent = 0;

  constructor(options: SocketOptions) {
    const { signature, plan, team, arena, weights, parts } = options;
    this.#options = options;
    this.#kernels = vectorKernels(arena);
    this.#packed = options.bfloat16 ? arena.uint16s(sizeOfRole(signature, 'dense')) : undefined;
    this.#slices = parts.map((_, rank) => viewsOf(weights, densePiecesOf(plan, rank)));
    for (const peer of team.remote) this.#mailboxes[peer] = this.#mailboxFor(peer);
  }

  /** Where a remote rank's gradient of a dense piece that this rank updates arrives. */
  gradientFrom(peer: number, { weight, start, end }: Piece): Float32Array {
    const received = densePiecesOf(this.#options.plan, this.#options.team.rank);
    const index = received.findIndex((piece) => piece.weight === weight);
    const from = lengthOf(received.slice(0, index)) + start - received[index].start;
    return this.#mailboxes[peer].gradients.subarray(from, from + end - start);
  }

  /** Starts sending the gradients of all stages up to `stage`, while later ones are still being computed. */
  sendThrough(group: Group, stage: number): void {
    for (; this.#stagesSent <= stage; this.#stagesSent++) {
      if (this.#packed) this.#pack(this.#packed, this.#stagesSent);
      for (const peer of this.#options.team.remote) {
        const { incoming, outgoing } = this.#mailboxes[peer];
        this.#await(group.receiveInto(peer, incoming[this.#stagesSent]));
        this.#await(group.send(peer, outgoing[this.#stagesSent]));
      }
    }
  }

  /** Sends what is left, and waits for what the remote ranks send to this one. */
  async collect(group: Group, sparse: readonly SparseGradient[]): Promise<void> {
    const { plan, team, parts } = this.#options;
    this.sendThrough(group, plan.pieces.length - 1);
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
    this.#stagesSent = 0;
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
    const { plan, team, arena, gradients, parts } = this.#options;
    const received = arena.floats(lengthOf(densePiecesOf(plan, team.rank)));
    const packed = this.#packed && arena.uint16s(received.length);
    const outgoing: ArrayBufferView[][] = plan.pieces.map((stage) => viewsOf(this.#packed ?? gradients, stage[peer]));
    let end = 0;
    const incoming = plan.pieces.map((stage): ArrayBufferView[] => {
      const start = end;
      end += lengthOf(stage[team.rank]);
      return [(packed ?? received).subarray(start, end)];
    });
    // The loss and the moving statistics ride with the last gradients, so they cost no hop of their own.
    outgoing.at(-1)?.push(parts[team.rank].header, parts[team.rank].state);
    incoming.at(-1)?.push(parts[peer].header, parts[peer].state);
    return { gradients: received, packed, outgoing, incoming };
  }

  #await(transfer: Promise<unknown>): void {
    // `collect` reports a failure. Until then it must not count as unhandled.
    transfer.catch(() => {});
    this.#pending.push(transfer);
  }

  #pack(packed: Uint16Array, stage: number): void {
    const { plan, team, gradients } = this.#options;
    const pieces = plan.sliced ? plan.pieces[stage].flat() : plan.pieces[stage][team.rank];
    for (const [start, end] of joinedRanges(pieces)) {
      this.#kernels.toBfloat16(packed.subarray(start, end), gradients.subarray(start, end));
    }
    // Where each executor repeats the update, each must sum the very values that its peers see, or they drift apart.
    if (plan.sliced) return;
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
