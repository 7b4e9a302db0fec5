import { setTimeout as sleep } from 'node:timers/promises';
import { Adam, Cluster, Estimator, XShards } from 'shardfit';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { SnapshotTimer } from '../../src/training/snapshot-timer.ts';
import { classifier, LOSS, makeRows, QUIET, useFolders, weightsOf } from '../estimator/support.ts';
import { ALL_APART, interceptCalls, pretendHosts, SHARES_MEMORY } from './hosts.ts';

const newFolder = useFolders();
const REPLICAS = new URL('../../dist/src/training/', import.meta.url).href;
let cluster;
beforeAll(async () => {
  cluster = await Cluster.local({ executors: 2, threads: 1 });
});
afterAll(() => cluster.stop());

/** Has the second executor kill itself in the given step: before its gradients, or when it has updated half of its pieces. */
function arm(moment, step) {
  const trap = async ({ rank }, folder, moment, step, flag) => {
    const { existsSync, writeFileSync } = await import('node:fs');
    const die = () => process.kill(process.pid, 'SIGKILL');
    if (moment === 'compute') {
      const { prototype } = (await import(`${folder}gradients.js`)).LocalGradients;
      const { compute } = prototype;
      prototype.compute = function (request) {
        if (request.iteration + 1 !== step) return compute.call(this, request);
        prototype.compute = compute;
        // The other one must have finished the step before, however slow it is.
        if (rank === 1) return new Promise(() => setInterval(() => existsSync(flag) && die(), 5));
        writeFileSync(flag, '');
        return compute.call(this, request);
      };
      return;
    }
    if (rank !== 1) return;
    const states = [];
    const exchange = (await import(`${folder}aggregation/exchange.js`)).Exchange.prototype;
    const { gradientSources } = exchange;
    exchange.gradientSources = function (piece) {
      states.push(piece.optimizerState);
      return gradientSources.call(this, piece);
    };
    const { prototype } = (await import(`${folder}../optim/updater.js`)).Updater;
    const { apply } = prototype;
    prototype.apply = function (options) {
      if (options.iteration + 1 !== step) return apply.call(this, options);
      states[0][0].fill(1);
      states[2][0].fill(1);
      return die();
    };
  };
  return cluster.run(trap, { args: [REPLICAS, moment, step, `${newFolder()}/reached`] });
}

async function fit({ units, metrics }) {
  const [summaryDir, blocks] = [newFolder(), []];
  const model = classifier({ units });
  const optimizer = new Adam({ learningRate: 0.01 });
  const estimator = Estimator.fromModel({ model, loss: LOSS, optimizer, metrics, seed: 1, summaryDir });
  const restore = await interceptCalls(cluster, (caller) => ({
    callAll(ids, task, inputFor, options) {
      if (task === 'run') blocks.push(inputFor(0).block.iteration);
      return caller.callAll(ids, task, inputFor, options);
    },
  }));
  const data = await XShards.from(makeRows(160), { cluster, partitions: 4 });
  const { epochs } = await estimator.fit(data, { ...QUIET, batchSize: 4, epochs: 1 });
  restore();
  const [{ loss, metrics: scores, rows }] = epochs;
  const losses = estimator.getTrainSummary('loss').map(({ value }) => value);
  return { result: { weights: weightsOf(model), loss, scores, rows, losses }, blocks };
}

/** The first step of each block that began before one that had been sent earlier, or began again. */
const repeated = (blocks) =>
  blocks.filter((start, index) => blocks.slice(0, index).some((earlier) => earlier >= start));

describe('after a kill in step 20', () => {
  const LARGE = { units: 20_000, metrics: ['accuracy'] };

  test.runIf(SHARES_MEMORY)("a neighbour's slice and tallies are taken from shared memory", async () => {
    const undisturbed = await fit(LARGE);
    await arm('compute', 20);
    const { result, blocks } = await fit(LARGE);
    expect(result).toEqual(undisturbed.result);
    expect(blocks).toContain(19);
    expect(repeated(blocks).filter((start) => start !== 19)).toEqual([]);
  });

  test.runIf(SHARES_MEMORY)('a slice that was half updated is not taken', async () => {
    const undisturbed = await fit(LARGE);
    await arm('update', 20);
    const { result, blocks } = await fit(LARGE);
    expect(result).toEqual(undisturbed.result);
    expect(repeated(blocks)).not.toEqual([]);
  });

  test.runIf(process.platform === 'linux')(
    'without survivors, a replay starts at the snapshot that executors wrote',
    async () => {
      await pretendHosts(cluster, ALL_APART);
      const undisturbed = await fit(LARGE);
      const written = [];
      await interceptCalls(cluster, (caller) => ({
        // Slow steps make a local snapshot due, and a slow transfer puts off those that the driver fetches.
        async callAll(ids, task, inputFor, options) {
          const reports = await caller.callAll(ids, task, inputFor, options);
          if (task !== 'run') return reports;
          written.next = inputFor(0).block.iteration + reports[0].steps;
          return sleep(written.length < 4 ? 200 : 0, reports);
        },
        async call(id, task, input, options) {
          const result = await caller.call(id, task, input, options);
          if (task === 'writeSnapshot' && result) written.push(written.next);
          return task === 'write' ? sleep(300, result) : result;
        },
      }));
      await arm('compute', 20);
      const { result, blocks } = await fit(LARGE);
      expect(result).toEqual(undisturbed.result);
      expect(repeated(blocks)[0]).toBeGreaterThan(0);
      expect(written).toContain(repeated(blocks)[0]);
    },
  );

  test('over sockets, an executor that repeats the whole update has all that is needed', async () => {
    await pretendHosts(cluster, ALL_APART);
    const undisturbed = await fit({ units: 8 });
    await arm('compute', 20);
    const { result, blocks } = await fit({ units: 8 });
    expect(result).toEqual(undisturbed.result);
    expect(blocks).toContain(19);
    expect(repeated(blocks).filter((start) => start !== 19)).toEqual([]);
  });
});

test.each([
  [0.001, 0.15],
  [0.1, 6],
  [4, 60],
  [30, 150],
])('a snapshot that costs %f s is due after %f s of steps', (cost, work) => {
  const timer = new SnapshotTimer(60);
  for (const seconds of [cost, 100 * cost, cost]) timer.addCost(seconds);
  timer.addWork(0.99 * work);
  expect(timer.isDue).toBe(false);
  timer.addWork(0.02 * work);
  expect(timer.isDue).toBe(true);
  timer.restart();
  expect(timer.isDue).toBe(false);
});
