import type { SparseGradient } from '../../backends/contract.ts';
import type { Arena } from '../../optim/arena.ts';
import { type VectorKernels, vectorKernels } from '../../optim/vectors.ts';
import type { Signature } from '../../plan/signature.ts';
import type { Group } from '../collectives.ts';
import { type RankPart, rowsIn, TableBuffer } from './parts.ts';
import type { SharedMemory } from './shared/memory.ts';
import { flatSize, type Piece, type Slicing, sizeOfRole, tablesOf, totalLength } from './slices.ts';
import { SocketExchange } from './sockets.ts';
import type { Team } from './team.ts';

/** One executor's part of a step, scaled so that the parts simply add up. The dense gradient is in the flat vector. */
export interface Contribution {
  readonly objective: number;
  readonly sparse: readonly SparseGradient[];
}

export interface ExchangeOptions {
  readonly signature: Signature;
  readonly slicing: Slicing;
  readonly team: Team;
  /** Absent on an executor without neighbours. */
  readonly shared?: SharedMemory;
  readonly bfloat16: boolean;
}

/**
 * Delivers one step's gradients to the executors that update them, and the new weights to every copy. Neighbours'
 * gradients are read in place, and remote ranks' arrive over sockets. A method returns a promise only if there is
 * something to wait for, since the smallest steps take microseconds.
 */
export class Exchange {
  readonly weights: Float32Array;
  readonly gradients: Float32Array;
  readonly #options: ExchangeOptions;
  readonly #kernels: VectorKernels;
  readonly #sockets: SocketExchange | undefined;
  /** By rank. Remote ranks have no flat vector of gradients here. */
  readonly #flatGradients: readonly (Float32Array | undefined)[];
  readonly #parts: readonly RankPart[];
  readonly #state: Float32Array;
  readonly #states: readonly Float32Array[];
  #ownRows: readonly SparseGradient[] = [];

  /** The floats and arrays that an instance allocates from its arena. */
  static demandOf({ signature, slicing, team, shared, bfloat16 }: ExchangeOptions): { floats: number; arrays: number } {
    const received = team.remote.length * (totalLength(slicing.pieces[team.rank]) + sizeOfRole(signature, 'state'));
    const packed = bfloat16 ? Math.ceil((sizeOfRole(signature, 'dense') + received) / 2) : 0;
    return { floats: (shared ? 0 : 2 * flatSize(signature)) + received + packed, arrays: 3 * team.size };
  }

  constructor(options: ExchangeOptions, arena: Arena) {
    const { signature, team, shared } = options;
    const weights = shared?.weights ?? arena.floats(flatSize(signature));
    const gradients = shared?.gradientsOf(team.rank) ?? arena.floats(weights.length);
    const tables = tablesOf(signature);
    const stateStart = sizeOfRole(signature, 'dense') + sizeOfRole(signature, 'sparse');
    const stateEnd = stateStart + sizeOfRole(signature, 'state');
    this.weights = weights;
    this.gradients = gradients;
    this.#options = options;
    this.#kernels = vectorKernels(arena);
    this.#flatGradients = Array.from({ length: team.size }, (_, rank) =>
      team.neighbours.includes(rank) ? (shared?.gradientsOf(rank) ?? gradients) : undefined,
    );
    this.#parts = this.#flatGradients.map((flat, rank) => ({
      header: (flat && shared?.headerOf(rank, 1 + tables.length)) ?? new Float64Array(1 + tables.length),
      state: flat?.subarray(stateStart, stateEnd) ?? arena.floats(stateEnd - stateStart),
      // A remote rank's rows are shared too: its proxy receives them for all the neighbours.
      tables: tables.map(({ width }, table) => new TableBuffer(width, shared?.tableBufferOf(rank, table))),
    }));
    this.#state = weights.subarray(stateStart, stateEnd);
    this.#states = this.#parts.map(({ state }) => state);
    const parts = this.#parts;
    this.#sockets =
      team.remote.length > 0 ? new SocketExchange({ ...options, arena, weights, gradients, parts }) : undefined;
  }

  /** Every rank's gradient of a dense piece that this rank updates, in rank order. */
  gradientSources(piece: Piece): Float32Array[] {
    return this.#flatGradients.map(
      (flat, rank) =>
        flat?.subarray(piece.start, piece.end) ?? (this.#sockets as SocketExchange).gradientFrom(rank, piece),
    );
  }

  /** Submits this rank's part of a step, and waits for all other ranks' parts. */
  collect(group: Group, { objective, sparse }: Contribution): Promise<void> | undefined {
    const { team, shared } = this.#options;
    const own = this.#parts[team.rank];
    own.header[0] = objective;
    this.#ownRows = sparse;
    for (let table = 0; table < sparse.length; table++) {
      own.header[1 + table] = sparse[table].ids.length;
      if (!shared) continue;
      const { ids, rows } = rowsIn(own, table);
      ids.set(sparse[table].ids);
      rows.set(sparse[table].rows);
    }
    return this.#thenWaitForNeighbours(group, this.#sockets?.collect(group, sparse));
  }

  /** After `collect`: the loss of the whole batch, with the same bits on each rank. */
  get loss(): number {
    let loss = 0;
    for (const { header } of this.#parts) loss += header[0];
    return loss;
  }

  /** After `collect`: one rank's gradient of one table. */
  rowsOf(rank: number, table: number): SparseGradient {
    return rank === this.#options.team.rank ? this.#ownRows[table] : rowsIn(this.#parts[rank], table);
  }

  /** After `collect`: adopts the merged moving statistics. */
  mergeState(): void {
    if (this.#state.length > 0 && this.#options.team.leads) this.#kernels.sum(this.#state, this.#states);
  }

  /** Replaces `values` with their sum over all ranks, added in rank order and in their own precision. */
  sum(group: Group, values: Float32Array | Float64Array): Promise<unknown> | undefined {
    const { team, shared } = this.#options;
    return shared && !this.#sockets ? shared.sum(values, team.rank, group.signal) : group.sum(values);
  }

  /** After this rank's update: waits until its copy of the weights has every slice. */
  publish(group: Group): Promise<void> | undefined {
    return this.#thenWaitForNeighbours(group, this.#options.slicing.sliced ? this.#sockets?.publish(group) : undefined);
  }

  /** Waits until all neighbours have come this far. */
  waitForNeighbours(group: Group): Promise<void> | undefined {
    return this.#options.shared?.barrier.wait(group.signal);
  }

  #thenWaitForNeighbours(group: Group, transfers: Promise<unknown> | undefined): Promise<void> | undefined {
    return transfers ? transfers.then(() => this.waitForNeighbours(group)) : this.waitForNeighbours(group);
  }
}
