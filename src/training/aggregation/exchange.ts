import type { SparseGradient } from '../../backends/contract.ts';
import type { Arena } from '../../optim/arena.ts';
import { type VectorKernels, vectorKernels } from '../../optim/vectors.ts';
import type { Signature } from '../../plan/signature.ts';
import type { Group } from '../collectives.ts';
import type { Contribution } from '../gradients.ts';
import { joinedRanges, type Piece, type SlicePlan, sizeOfRole } from './slices.ts';

export interface ExchangeOptions {
  readonly signature: Signature;
  readonly plan: SlicePlan;
  readonly rank: number;
  readonly size: number;
  readonly arena: Arena;
  readonly weights: Float32Array;
  readonly gradients: Float32Array;
  readonly bfloat16: boolean;
}

/** The buffers for one rank, cut once so that a step allocates none. */
interface Mailbox {
  /** The objective, then the number of ids for each table. */
  readonly header: Float64Array;
  readonly state: Float32Array;
  /** That rank's gradients for the pieces that this rank updates, end to end. */
  readonly gradients: Float32Array;
  readonly packed?: Uint16Array;
  /** For each stage, the parts of the message to that rank and of the one from it. */
  readonly outgoing: ArrayBufferView[][];
  readonly incoming: ArrayBufferView[][];
  /** The weights that that rank updates. */
  readonly weights: Float32Array[];
  sparseRoom: ArrayBuffer;
  sparse: readonly SparseGradient[];
}

/** Moves one step's gradients to the executors that update them, and the new weights back. */
export class Exchange {
  readonly #options: ExchangeOptions;
  readonly #kernels: VectorKernels;
  readonly #mailboxes: Mailbox[];
  readonly #state: Float32Array;
  readonly #states: Float32Array[];
  readonly #tableWidths: number[];
  readonly #packed: Uint16Array | undefined;
  #pending: Promise<unknown>[] = [];
  #stagesSent = 0;

  constructor(options: ExchangeOptions) {
    const { signature, plan, rank, size, arena, weights, gradients } = options;
    this.#options = options;
    this.#kernels = vectorKernels(arena);
    const dense = sizeOfRole(signature, 'dense');
    const stateStart = dense + sizeOfRole(signature, 'sparse');
    const stateEnd = stateStart + sizeOfRole(signature, 'state');
    this.#state = weights.subarray(stateStart, stateEnd);
    this.#tableWidths = signature.weights
      .filter(({ role }) => role === 'sparse')
      .map(({ size, shape }) => size / shape[0]);
    this.#packed = options.bfloat16 && size > 1 ? arena.uint16s(dense) : undefined;

    const stageSizes = plan.pieces.map((stage) => lengthOf(stage[rank]));
    const owned = stageSizes.reduce((total, length) => total + length, 0);
    const ownHeader = new Float64Array(1 + this.#tableWidths.length);
    const ownState = gradients.subarray(stateStart, stateEnd);
    this.#mailboxes = Array.from({ length: size }, (_, other): Mailbox => {
      const isOwn = other === rank;
      const header = isOwn ? ownHeader : new Float64Array(ownHeader.length);
      const state = isOwn ? ownState : arena.floats(ownState.length);
      const received = arena.floats(isOwn ? 0 : owned);
      const packed = this.#packed && arena.uint16s(received.length);
      const outgoing: ArrayBufferView[][] = plan.pieces.map((stage) =>
        viewsOf(this.#packed ?? gradients, stage[other]),
      );
      let end = 0;
      const incoming = stageSizes.map((length): ArrayBufferView[] => {
        end += length;
        return [(packed ?? received).subarray(end - length, end)];
      });
      // The loss and the moving statistics ride with the last gradients, so they cost no hop of their own.
      outgoing.at(-1)?.push(ownHeader, ownState);
      incoming.at(-1)?.push(header, state);
      const theirs = viewsOf(
        weights,
        plan.pieces.flatMap((stage) => stage[other]),
      );
      return {
        header,
        state,
        gradients: received,
        packed,
        outgoing,
        incoming,
        weights: theirs,
        sparseRoom: new ArrayBuffer(0),
        sparse: [],
      };
    });
    this.#states = this.#mailboxes.map(({ state }) => state);
  }

  /** For each dense piece that this rank updates, where every rank's gradient of it arrives. */
  gradientSources(): Float32Array[][] {
    const { plan, rank, gradients } = this.#options;
    let place = 0;
    return plan.pieces
      .flatMap((stage) => stage[rank])
      .map(({ start, end }) => {
        const from = place;
        place += end - start;
        return this.#mailboxes.map((mailbox, other) =>
          other === rank ? gradients.subarray(start, end) : mailbox.gradients.subarray(from, place),
        );
      });
  }

  /** Starts sending the gradients of all stages up to `stage`, while later ones are still being computed. */
  sendThrough(group: Group, stage: number): void {
    if (this.#options.size === 1) return;
    for (; this.#stagesSent <= stage; this.#stagesSent++) {
      if (this.#packed) this.#pack(this.#packed, this.#stagesSent);
      for (const peer of group.peers) {
        const { incoming, outgoing } = this.#mailboxes[peer];
        this.#await(group.receiveInto(peer, incoming[this.#stagesSent]));
        this.#await(group.send(peer, outgoing[this.#stagesSent]));
      }
    }
  }

  /** Sends what is left, waits for every peer's part, and returns the global loss: the same bits on each rank. */
  async collect(group: Group, { objective, sparse }: Contribution): Promise<number> {
    const own = this.#mailboxes[this.#options.rank];
    own.header[0] = objective;
    own.sparse = sparse;
    if (this.#options.size === 1) return objective;
    for (let table = 0; table < sparse.length; table++) own.header[1 + table] = sparse[table].ids.length;
    this.sendThrough(group, own.outgoing.length - 1);
    const dense = this.#pending;
    this.#pending = [];
    if (sparse.length > 0) for (const peer of group.peers) this.#await(group.send(peer, partsOf(sparse)));
    await Promise.all(dense);
    if (sparse.length > 0) {
      for (const peer of group.peers) this.#await(group.receiveInto(peer, this.#makeSparseRoom(this.#mailboxes[peer])));
      await Promise.all(this.#pending.splice(0));
    }
    this.#stagesSent = 0;
    let loss = 0;
    for (const { header, gradients, packed } of this.#mailboxes) {
      loss += header[0];
      if (packed) this.#kernels.fromBfloat16(gradients, packed);
    }
    return loss;
  }

  /** After `collect`: hands over each rank's embedding rows in rank order, and adopts the merged moving statistics. */
  deliver(addRows: (table: number, gradient: SparseGradient) => void): void {
    for (const { sparse } of this.#mailboxes) {
      for (let table = 0; table < sparse.length; table++) addRows(table, sparse[table]);
    }
    if (this.#state.length > 0) this.#kernels.sum(this.#state, this.#states);
  }

  /** Sends this rank's updated slice to its peers, and receives theirs into the flat vector. */
  async publish(group: Group): Promise<void> {
    const { weights } = this.#mailboxes[this.#options.rank];
    await Promise.all(
      group.peers.flatMap((peer) => [
        group.receiveInto(peer, this.#mailboxes[peer].weights),
        group.send(peer, weights),
      ]),
    );
  }

  #await(transfer: Promise<unknown>): void {
    // `collect` reports a failure. Until then it must not count as unhandled.
    transfer.catch(() => {});
    this.#pending.push(transfer);
  }

  #pack(packed: Uint16Array, stage: number): void {
    const { plan, rank, gradients } = this.#options;
    const pieces = plan.sliced ? plan.pieces[stage].flat() : plan.pieces[stage][rank];
    for (const [start, end] of joinedRanges(pieces)) {
      this.#kernels.toBfloat16(packed.subarray(start, end), gradients.subarray(start, end));
    }
    // Where each executor repeats the update, each must sum the very values that its peers see, or they drift apart.
    if (plan.sliced) return;
    for (const [start, end] of joinedRanges(pieces)) {
      this.#kernels.fromBfloat16(gradients.subarray(start, end), packed.subarray(start, end));
    }
  }

  #makeSparseRoom(mailbox: Mailbox): ArrayBufferView[] {
    const counts = mailbox.header.subarray(1);
    const bytes = this.#tableWidths.reduce((total, width, table) => total + 4 * counts[table] * (1 + width), 0);
    if (mailbox.sparseRoom.byteLength < bytes) mailbox.sparseRoom = new ArrayBuffer(2 * bytes);
    let offset = 0;
    mailbox.sparse = this.#tableWidths.map((width, table) => {
      const ids = new Int32Array(mailbox.sparseRoom, offset, counts[table]);
      const rows = new Float32Array(mailbox.sparseRoom, offset + ids.byteLength, counts[table] * width);
      offset += ids.byteLength + rows.byteLength;
      return { ids, rows };
    });
    return [new Uint8Array(mailbox.sparseRoom, 0, bytes)];
  }
}

function partsOf(sparse: readonly SparseGradient[]): ArrayBufferView[] {
  return sparse.flatMap(({ ids, rows }) => [ids, rows]);
}

function lengthOf(pieces: readonly Piece[]): number {
  return pieces.reduce((total, { start, end }) => total + end - start, 0);
}

function viewsOf<Vector extends Float32Array | Uint16Array>(vector: Vector, pieces: readonly Piece[]): Vector[] {
  return joinedRanges(pieces).map(([start, end]) => vector.subarray(start, end) as Vector);
}
