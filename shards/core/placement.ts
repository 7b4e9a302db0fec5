/** Where partitions live: partition p is on executor p modulo their number. */

/** The executor that holds a partition. `executors` must be in rank order. */
export function homeOf<Executor>(partition: number, executors: readonly Executor[]): Executor {
  return executors[partition % executors.length];
}

/** The partitions that one rank holds, in order. */
export function partitionsOf(rank: number, executors: number, partitions: number): number[] {
  const ranks = Array.from({ length: executors }, (_, each) => each);
  return Array.from({ length: partitions }, (_, each) => each).filter((each) => homeOf(each, ranks) === rank);
}
