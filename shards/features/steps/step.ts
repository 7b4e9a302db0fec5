import type { Faults } from '../faults.ts';

/** What a step, the executor's half of a transformer, gets beside its partition and its fitted state. */
export interface PartitionContext {
  readonly faults: Faults;
  /** How many rows come before this partition. */
  readonly firstRow: number;
}
