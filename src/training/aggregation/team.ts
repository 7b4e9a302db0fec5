/** Every rank once, grouped by the copy of the weights that they share. Each group is in rank order. */
export type Neighbourhoods = readonly (readonly number[])[];

export function withoutNeighbours(ranks: number): Neighbourhoods {
  return Array.from({ length: ranks }, (_, rank) => [rank]);
}

/**
 * The executors whose gradients are added up, as one of them sees the others. Neighbours share memory with it, and
 * the remote ranks are reached over sockets. What a whole neighbourhood needs from a remote rank goes to only one of
 * its members: that rank's proxy there.
 */
export class Team {
  readonly rank: number;
  readonly size: number;
  /** With this rank. */
  readonly neighbours: readonly number[];
  /** Starting after this rank, so that all do not send to the same executor first. */
  readonly remote: readonly number[];
  /** This rank's proxy in each other neighbourhood. */
  readonly proxies: readonly number[];
  /** The remote ranks whose proxy this rank is. */
  readonly represented: readonly number[];
  /** Whether any ranks share memory, even if this one does not. */
  readonly sharesMemory: boolean;
  /** Whether this rank does what is done once for each copy of the weights. */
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

/** Outsiders are dealt to the members in turn. */
function proxyOf(outsider: number, members: readonly number[]): number {
  const outsidersBefore = outsider - members.filter((member) => member < outsider).length;
  return members[outsidersBefore % members.length];
}
