import type { PartitionRef, TaskCall } from '../core/contract.ts';
import type { Lineage } from '../core/lineage.ts';

/** Each partition's answer, in order. The driver holds only one for each executor at a time. */
export async function* inTurns<Answer>(lineage: Lineage, call: TaskCall<PartitionRef, Answer>): AsyncGenerator<Answer> {
  const release = lineage.retain();
  try {
    const waiting = [...lineage.sizes.keys()];
    while (waiting.length > 0) yield* await lineage.map(call, waiting.splice(0, lineage.driver.members.length || 1));
  } finally {
    await release();
  }
}
