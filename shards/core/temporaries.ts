import type { Lineage } from './lineage.ts';

/** Marks a node as an intermediate result, to be freed when the operation ends. */
export type Temporary = (node: Promise<Lineage>) => Promise<Lineage>;

/** Runs an operation of several steps. Its sources are retained, even if their XShards are garbage collected. */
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
