// Three hosts on one bridge, each with a network, a name and a view of the files of its own.
import { randomUUID } from 'node:crypto';
import { copyFileSync, mkdirSync } from 'node:fs';
import { Cluster, SGD } from 'shardfit';
import { afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { executorScript } from '../../src/cluster/launchers/installation.ts';
import { DIAMONDS, trainOnDiamonds } from '../cluster/diamonds.ts';
import { handles, isRunning, TOKEN } from '../cluster/harness.ts';
import { eventually, run, workspace } from './daemons.ts';
import { trainLocally } from './training.ts';

const { folder, start } = workspace();
const HOSTS = ['host1', 'host2', 'host3'];
const data = `${folder}/data`;

/** Isolated ports of a bridge reach every port but each other, and what they send to each other just vanishes. */
function isolate(hosts: string[], state = 'on') {
  for (const host of hosts) run(`bridge link set dev ${host} isolated ${state}`);
}

beforeAll(() => {
  mkdirSync(data);
  copyFileSync(DIAMONDS, `${data}/diamonds.csv`);
  run('ip link add name switch up type bridge');
  run('ip address add 10.77.0.100/24 dev switch');
  for (const [index, host] of HOSTS.entries()) {
    run(`ip netns add ${host}`);
    run(`ip link add name ${host} master switch up type veth peer name eth0 netns ${host}`);
    run(`ip -netns ${host} address add 10.77.0.${index + 1}/24 dev eth0`);
    for (const device of ['lo', 'eth0']) run(`ip -netns ${host} link set ${device} up`);
  }
  return () => run('ip link delete switch');
});
afterEach(() => {
  for (const host of HOSTS) run(`ip link set ${host} master switch`);
  isolate(HOSTS, 'off');
});

async function startCluster() {
  const enter = 'hostname "$1" && mount -t tmpfs tmpfs "$2" && shift 2 && exec "$@"';
  const cluster = await Cluster.listen({
    host: '10.77.0.0/24',
    token: TOKEN,
    executors: 3,
    onListening(url) {
      const executor = [process.execPath, executorScript(), `--driver=${url}`, '--threads=1', '--advertise=eth0'];
      for (const host of HOSTS) {
        const args = ['netns', 'exec', host, 'unshare', '--uts', '--mount', 'sh', '-c', enter, 'sh', host, data];
        start(host, 'ip', [...args, ...executor], { SHARDFIT_TOKEN: TOKEN });
      }
    },
  });
  onTestFinished(() => cluster.stop());
  expect(cluster.url).toMatch(/^wss:\/\/10\.77\.0\.100:/);
  const found = await handles(cluster);
  const losses: string[] = [];
  found.driver.onMembership(({ executor, reason }) => losses.push(`${executor.host}: ${reason}`));
  return { ...found, losses };
}

test('hosts that cannot see the file train over TLS, and survive a cut between two of them', async () => {
  const options = () => ({ epochs: 1, optimizer: new SGD({ learningRate: 0.01 }) });
  const local = await trainLocally(3, options());
  const { cluster, losses } = await startCluster();
  for (const { pid } of cluster.executors) expect(run(`ls /proc/${pid}/root${data}`)).toBe('');
  const path = `${data}/diamonds.csv`;
  expect((await trainOnDiamonds(cluster, { ...options(), path })).bits).toBe(local.bits);

  const cut = await trainOnDiamonds(cluster, { ...options(), path, disturb: () => isolate(['host1', 'host2']) });
  expect(losses).toEqual([expect.stringMatching(/^host[12]: it was cut off from executor/)]);
  expect(cut.rows).toBe(local.rows);
  expect(Math.max(...cut.values.map((value, at) => Math.abs(value - local.values[at])))).toBeLessThan(1e-4);
});

test('two hosts that could never reach each other do not hang an exchange', async () => {
  isolate(['host2', 'host3']);
  const { driver, tasks, ids, losses } = await startCluster();
  const sums = await driver.recovering(() => {
    const input = { channel: randomUUID(), ids: ids(), rounds: 4, length: 1000 };
    return tasks.callAll(ids(), 'allToAll', () => input);
  });
  expect([sums, losses]).toEqual([[12, 12], [expect.stringMatching(/^host[23]: it was cut off/)]]);
});

test('a host that is cut off from the driver is given up, and ends its executor even in a long step', async () => {
  const { cluster, tasks } = await startCluster();
  const [{ id, host, pid }] = cluster.executors;
  const onProgress = () => run(`ip link set ${host} nomaster`);
  await tasks.call(id, 'block', 2000);
  await expect(tasks.call(id, 'block', 1e6, { onProgress })).rejects.toThrow(/Lost executor/);
  await eventually(() => expect(isRunning(pid)).toBe(false));
});
