import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { Cluster } from 'shardfit';
import { beforeAll, describe, expect, test } from 'vitest';
import { handles, isRunning } from '../cluster/harness.ts';
import { commandLines, eventually, MANAGERS, run, tokenOf, workspace } from './daemons.ts';
import { testTraining } from './training.ts';

const { folder, start } = workspace();
const master = 'spark://127.0.0.1:7077';
const status = async () => (await fetch('http://127.0.0.1:8080/json/')).json();
const parentOf = (pid: number) => Number(/PPid:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]);

beforeAll(async () => {
  const home = `${MANAGERS}/spark/lib/python3.11/site-packages/pyspark`;
  Object.assign(process.env, {
    PATH: `${process.env.PATH}:${MANAGERS}/spark/bin`,
    SPARK_HOME: home,
    SPARK_LOCAL_IP: '127.0.0.1',
    SPARK_CONF_DIR: `${folder}/conf`,
    SPARK_LOCAL_DIRS: `${folder}/tmp`,
    PYSPARK_PYTHON: `${MANAGERS}/spark/bin/python`,
  });
  mkdirSync(`${folder}/conf`);
  writeFileSync(`${folder}/conf/spark-defaults.conf`, 'spark.master.rest.enabled false\nspark.driver.host 127.0.0.1\n');
  const daemon = (name, role, args) =>
    start(name, `${home}/bin/spark-class`, [`org.apache.spark.deploy.${role}`, '--host', '127.0.0.1', ...args]);
  daemon('master', 'master.Master', ['--port', '7077']);
  await eventually(status);
  for (const name of ['w1', 'w2'])
    daemon(name, 'worker.Worker', ['-c', '1', '-m', '1g', '-d', `${folder}/${name}`, master]);
  await eventually(async () => expect((await status()).aliveworkers).toBe(2));
});

describe('a Spark standalone cluster', () => {
  let cluster: Cluster;
  beforeAll(async () => {
    run('tar -cf', `${folder}/mine.tar`, '-C', folder, 'conf');
    cluster = await Cluster.spark({ master, executors: 2, tls: true, args: ['--archives', `${folder}/mine.tar#mine`] });
  });

  test("has the user's archives beside shardfit's", () => {
    for (const { pid } of cluster.executors) expect(existsSync(`/proc/${pid}/cwd/../mine/conf`)).toBe(true);
  });

  test('runs the shipped code, and shows its token nowhere', async () => {
    const { tasks, ids } = await handles(cluster);
    for (const { argv } of await tasks.callAll(ids(), 'describe', () => null)) expect(argv[1]).toContain(folder);
    const token = tokenOf(cluster.executors[0].pid);
    const { activeapps } = await status();
    const environment = await fetch(`http://127.0.0.1:4040/api/v1/applications/${activeapps[0].id}/environment`);
    const shown = [await environment.text(), ...commandLines()].join();
    expect(shown).toContain('spark.task.cpus');
    expect(shown).not.toContain(token);
    expect(spawnSync('grep', ['-rqFf', '-', folder], { input: token }).status).toBe(1);
  });

  testTraining(() => cluster);

  test('replaces the executor of a killed Python worker, and does not keep the old one', async () => {
    const [victim] = cluster.executors;
    process.kill(parentOf(parentOf(victim.pid)), 'SIGKILL');
    await eventually(() => expect([isRunning(victim.pid), cluster.executors.length]).toEqual([false, 2]));
  });

  test('replaces an executor whose task gets SIGTERM', async () => {
    const [victim] = cluster.executors;
    for (const pid of [parentOf(victim.pid), victim.pid]) process.kill(pid, 'SIGTERM');
    await eventually(() => expect([isRunning(victim.pid), cluster.executors.length]).toEqual([false, 2]));
  });

  test("replaces an executor when Spark's own is ended, as on pre-emption", async () => {
    const [victim] = cluster.executors;
    let jvm = victim.pid;
    while (!readFileSync(`/proc/${jvm}/cmdline`, 'utf8').includes('CoarseGrainedExecutorBackend')) jvm = parentOf(jvm);
    process.kill(jvm, 'SIGTERM');
    await eventually(() => expect([isRunning(victim.pid), cluster.executors.length]).toEqual([false, 2]));
  });

  test('finishes its application on stop', async () => {
    const pids = cluster.executors.map(({ pid }) => pid);
    await cluster.stop();
    expect(pids.filter(isRunning)).toEqual([]);
    await eventually(async () =>
      expect(await status()).toMatchObject({ activeapps: [], completedapps: [{ state: 'FINISHED' }] }),
    );
  });
});

test('a worker without Node fails the start, and the error says so', async () => {
  const options = { master: 'local[1]', executors: 1, node: '/absent/node', packageDir: process.cwd() };
  await expect(Cluster.spark(options)).rejects.toThrow(/spark-submit has ended.*\/absent\/node: not found/s);
});
