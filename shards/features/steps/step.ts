import type { Faults } from '../faults.ts';

/** What a step receives apart from its partition and its fitted state. */
export interface PartitionContext {
  readonly faults: Faults;
  /** How many rows come before this partition. */
  readonly firstRow: number;
}
