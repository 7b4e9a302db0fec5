import type { Member } from './contract.ts';

export interface RosterLimits {
  readonly minExecutors: number;
  readonly maxExecutors: number;
  /** How long work waits for the replacement of a lost executor before it goes on with fewer. */
  readonly replacementSeconds: number;
}

/** Tracks the executor at each rank, the spares, and the replacements that work is still waiting for. */
export class Roster {
  members: readonly Member[] = [];
  /** Equal to `members`, except that it keeps the previous list when that becomes empty. */
  lastMembers: readonly Member[] = [];
  generation = 0;
  readonly #limits: RosterLimits;
  readonly #ranks: (Member | undefined)[] = [];
  #spares: Member[] = [];
  /** For each awaited replacement, the time at which the wait ends. */
  #awaited: number[] = [];

  constructor(limits: RosterLimits) {
    this.#limits = limits;
  }

  get settled(): boolean {
    return this.members.length >= this.#limits.minExecutors && this.#awaited.every((end) => end <= performance.now());
  }

  /** Returns false if the cluster is full, and the executor becomes a spare. */
  add(member: Member): boolean {
    if (this.members.length >= this.#limits.maxExecutors) {
      this.#spares.push(member);
      return false;
    }
    const vacancy = this.#ranks.indexOf(undefined);
    this.#ranks[vacancy < 0 ? this.#ranks.length : vacancy] = member;
    this.#awaited = this.#awaited.filter((end) => end > performance.now()).slice(1);
    this.#publish();
    return true;
  }

  /** Returns the spare that takes the rank, if there is one. */
  remove(member: Member, awaitReplacement: boolean): Member | undefined {
    this.#spares = this.#spares.filter((spare) => spare !== member);
    const rank = this.#ranks.indexOf(member);
    if (rank < 0) return undefined;
    const spare = this.#spares.shift();
    this.#ranks[rank] = spare;
    if (!spare && awaitReplacement) this.#awaited.push(performance.now() + this.#limits.replacementSeconds * 1000);
    this.#publish();
    return spare;
  }

  clear(): void {
    this.#ranks.length = 0;
    this.#spares = [];
    this.#publish();
  }

  #publish(): void {
    this.members = this.#ranks.filter((member) => member !== undefined);
    if (this.members.length > 0) this.lastMembers = this.members;
    this.generation++;
  }
}
