import { Cluster } from 'shardfit';
import { expect, test } from 'vitest';
import { trainOnDiamonds } from '../cluster/diamonds.ts';

export async function trainLocally(executors: number, options = {}) {
  const cluster = await Cluster.local({ executors, threads: 1 });
  return trainOnDiamonds(cluster, options).finally(() => cluster.stop());
}

/** What must hold on every cluster manager that runs executors. */
export function testTraining(clusterOf: () => Cluster) {
  test("gives a local run's weights bit for bit, also when an executor is killed", async () => {
    const cluster = clusterOf();
    const local = await trainLocally(2);
    expect(local.accuracy).toBeGreaterThan(0.74);
    expect((await trainOnDiamonds(cluster)).bits).toBe(local.bits);

    const [victim] = cluster.executors;
    const disturbed = await trainOnDiamonds(cluster, { disturb: () => void process.kill(victim.pid, 'SIGKILL') });
    expect(disturbed.bits).toBe(local.bits);
    expect(cluster.executors).toHaveLength(2);
    expect(cluster.executors).not.toContainEqual(victim);
  });
}
