/** Every rank once, grouped by the copy of the weights that they share. Each group is in rank order. */
export type Neighbourhoods = readonly (readonly number[])[];

export function withoutNeighbours(ranks: number): Neighbourhoods {
  return Array.from({ length: ranks }, (_, rank) => [rank]);
}

/**
 * The executors whose gradients are summed, from one rank's point of view. Its neighbours share memory with it, and
 * remote ranks are reached over sockets. A remote rank sends what a whole neighbourhood needs to only one member of it,
 * called that rank's proxy.
 */
export class Team {
  readonly rank: number;
  readonly size: number;
  /** Includes this rank. */
  readonly neighbours: readonly number[];
  /** Starting after this rank, so that the ranks do not all send to the same executor first. */
  readonly remote: readonly number[];
  /** This rank's proxy in each other neighbourhood. */
  readonly proxies: readonly number[];
  /** The remote ranks whose proxy this rank is. */
  readonly represented: readonly number[];
  /** Whether any ranks share memory, even if this one does not. */
  readonly sharesMemory: boolean;
  /** Whether this rank does the work that is needed only once for each copy of the weights. */
  readonly leads: boolean;

  constructor(rank: number, neighbourhoods: Neighbourhoods) {
    const size = neighbourhoods.flat().length;
    const neighbours = neighbourhoods.find((members) => members.includes(rank)) ?? [];
    const proxies = neighbourhoods.filter((members) => members !== neighbours).map((members) => proxyOf(rank, members));
    this.rank = rank;
    this.size = size;
    this.neighbours = neighbours;
    this.remote = Array.from({ length: size }, (_, index) => (rank + index) % size).filter(
      (other) => !neighbours.includes(other),
    );
    this.proxies = this.remote.filter((other) => proxies.includes(other));
    this.represented = this.remote.filter((other) => proxyOf(other, neighbours) === rank);
    this.sharesMemory = neighbourhoods.length < size;
    this.leads = neighbours[0] === rank;
  }
}

/** Assigns the ranks outside a neighbourhood to its members round-robin. */
function proxyOf(outsider: number, members: readonly number[]): number {
  const outsidersBefore = outsider - members.filter((member) => member < outsider).length;
  return members[outsidersBefore % members.length];
}
