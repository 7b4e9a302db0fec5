import { Cluster, Estimator, MaxIteration, SeveralIteration, XShards } from 'shardfit';
import { expect, onTestFinished, test, vi } from 'vitest';
import { handles, PATIENTLY } from '../cluster/harness.ts';
import { classifier, LOSS, makeRows, QUIET } from '../estimator/support.ts';
import { alterStarts } from './hosts.ts';

test('a second loss, while the old replicas are let go, does not start a fit on fewer than minExecutors', async () => {
  const { cluster, driver } = await handles(await Cluster.local({ executors: 2, threads: 1 }));
  onTestFinished(() => cluster.stop());
  const [first, second] = cluster.executors;
  const kill = ({ id, pid }) => {
    process.kill(pid, 'SIGKILL');
    return vi.waitUntil(() => !driver.isAlive(id), PATIENTLY);
  };
  const { tasks } = driver;
  driver.tasks = (module) => {
    const caller = tasks.call(driver, module);
    const call = async (id, task, ...rest) => {
      if (module === 'training' && task === 'close' && id === second.id) await kill(second);
      return caller.call(id, task, ...rest);
    };
    return { ...caller, call };
  };
  const sizes = new Set();
  await alterStarts(cluster, ({ executorIds }) => sizes.add(executorIds.length));

  const data = await XShards.from(makeRows(100), { cluster, partitions: 4 });
  await Estimator.fromModel({ model: classifier(), loss: LOSS }).fit(data, {
    ...QUIET,
    endTrigger: new MaxIteration(3),
    actions: [{ when: new SeveralIteration(2), run: () => kill(first) }],
  });
  expect([[...sizes], driver.isAlive(second.id)]).toEqual([[2], false]);
});
