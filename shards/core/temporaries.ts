import type { Lineage } from './lineage.ts';

/** Marks a node as a step on the way, to be freed when the operation ends. */
export type Temporary = (node: Promise<Lineage>) => Promise<Lineage>;

/** Runs an operation of several steps. Its sources stay in place throughout, though their XShards be collected. */
export async function inSteps<Result>(
  sources: readonly Lineage[],
  steps: (temporary: Temporary) => Promise<Result>,
): Promise<Result> {
  const releases = sources.map((source) => source.retain());
  try {
    return await steps(async (building) => {
      const node = await building;
      releases.push(() => node.release());
      return node;
    });
  } finally {
    await Promise.all(releases.map((release) => release()));
  }
}
