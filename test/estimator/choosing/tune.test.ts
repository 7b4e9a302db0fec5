import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { Adam, Estimator, SeveralIteration, tune, XShards } from 'shardfit';
import { expect, test } from 'vitest';
import { classifier, LOSS, makeRows, QUIET, useClusters, useFolders } from '../support.ts';

const clusterOf = useClusters();
const newFolder = useFolders();

const space = { rate: { min: 1e-4, max: 1, log: true }, depth: { min: 1, max: 4, integer: true }, kind: ['a', 'b'] };
const SEARCH = { space, trials: 12, seed: 3, concurrency: 1 };

/** A learning curve that is best at a rate of 0.01. `pause` gives the turns of the event loop that an epoch takes. */
const curve =
  (pause = () => 0) =>
  async ({ rate, depth }, { index, report }) => {
    if (depth === 4) throw new Error('Too deep.');
    let loss;
    for (let epoch = 1; epoch <= 3 * depth; epoch++) {
      for (let turn = pause(index, epoch); turn > 0; turn--) await nextTurn();
      loss = Math.abs(Math.log10(rate) + 2) + 1 / epoch;
      if (!(await report(loss))) break;
    }
    return loss;
  };

test('neither timing nor concurrency changes any trial', async () => {
  const alone = await tune(curve(), SEARCH);
  expect(new Set(alone.trials.map(({ state }) => state))).toEqual(new Set(['complete', 'stopped', 'failed']));
  const pauses = fc.array(fc.nat(8), { minLength: 13, maxLength: 13 });
  const property = fc.asyncProperty(pauses, fc.integer({ min: 2, max: 12 }), async (turns, concurrency) => {
    const objective = curve((index, epoch) => turns[(index * epoch + index) % 13]);
    expect(await tune(objective, { ...SEARCH, concurrency })).toEqual(alone);
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
  expect((await tune(curve(), { ...SEARCH, seed: 4 })).best.params).not.toEqual(alone.best.params);
});

test('stopping poor trials saves most of the work, and keeps the best', async () => {
  const options = { ...SEARCH, space: { ...space, depth: [10] }, trials: 40 };
  const [early, full] = [await tune(curve(), options), await tune(curve(), { ...options, stopEarly: false })];
  const epochsOf = ({ trials }) => trials.flatMap(({ reports }) => reports).length;
  expect(early.best).toEqual(full.best);
  expect(full.best.score).toBe(Math.min(...full.trials.map(({ score }) => score)));
  expect(epochsOf(early)).toBeLessThan(epochsOf(full) / 2);
});

test('ranges are drawn within their bounds, a logarithmic one evenly by magnitude', async () => {
  const { trials, best } = await tune(({ rate }) => rate, { ...SEARCH, trials: 1000, higherIsBetter: true });
  const rates = trials.map(({ params }) => params.rate);
  expect(best.score).toBe(Math.max(...rates));
  expect(rates.every((rate) => rate >= 1e-4 && rate <= 1)).toBe(true);
  expect(rates.filter((rate) => rate < 0.01).length / 1000).toBeCloseTo(0.5, 1);
  expect(new Set(trials.map(({ params }) => params.depth))).toEqual(new Set([1, 2, 3, 4]));
});

test('a finite space is tried once over', async () => {
  const { trials } = await tune(() => 1, { ...SEARCH, space: { depth: space.depth, hidden: [[8], [8, 4]] } });
  expect(trials).toHaveLength(8);
  expect(new Set(trials.map(({ params }) => JSON.stringify(params))).size).toBe(8);
});

test('an aborted search resumes to the same answer, without repeating what was settled', async () => {
  const [dir, stop] = [newFolder(), new AbortController()];
  const ended = [];
  const options = { ...SEARCH, dir, concurrency: 3 };
  const aborting = (params, trial) => {
    if (trial.index === 6) stop.abort(new Error('Enough.'));
    return curve()(params, trial);
  };
  const onTrial = (trial) => ended.push(trial);
  await expect(tune(aborting, { ...options, signal: stop.signal, onTrial })).rejects.toThrow('Enough.');
  expect(ended.map(({ state }) => state)).toContain('interrupted');
  await expect(tune(curve(), options)).rejects.toThrow('holds a search already');
  await expect(tune(curve(), { ...options, resume: true, seed: 9 })).rejects.toThrow('began with another "seed": 3');

  const again = [];
  const resumed = await tune(curve(), { ...options, resume: true, onTrial: ({ index }) => again.push(index) });
  expect(resumed).toEqual(await tune(curve(), SEARCH));
  const settled = ended.filter(({ state }) => state === 'complete' || state === 'stopped').map(({ index }) => index);
  expect([...settled, ...again].sort((a, b) => a - b)).toEqual([...Array(12).keys()]);
});

test('a search stored in format version 1 resumes', async () => {
  const dir = newFolder();
  cpSync(new URL('../../fixtures/choosing/search-v1', import.meta.url), dir, { recursive: true });
  const path = join(dir, 'search.json');
  const stored = JSON.parse(readFileSync(path, 'utf8'));
  const options = { ...SEARCH, dir, resume: true };
  const again = [];
  const resumed = await tune(curve(), { ...options, onTrial: ({ index }) => again.push(index) });
  expect(resumed).toEqual(await tune(curve(), SEARCH));
  expect(again).toHaveLength(12 - stored.trials.filter(({ state }) => state !== 'failed').length);

  writeFileSync(path, JSON.stringify({ ...stored, version: 2 }));
  await expect(tune(curve(), options)).rejects.toThrow('Upgrade shardfit');
  writeFileSync(path, JSON.stringify(stored).slice(0, 200));
  await expect(tune(curve(), options)).rejects.toThrow('is damaged');
});

test('when time is up, a trial that was cut short wins only if none is complete', async () => {
  const endless = async (_, { report }) => {
    while (await report(0)) await nextTurn();
    return 0;
  };
  const options = { space, maxSeconds: 0.05, concurrency: 2 };
  expect((await tune(endless, options)).best).toMatchObject({ index: 0, state: 'interrupted' });
  const { best, trials } = await tune((params, trial) => (trial.index === 1 ? 5 : endless(params, trial)), options);
  expect(trials[0].state).toBe('interrupted');
  expect(best).toMatchObject({ index: 1, score: 5 });
});

test('a fault of the program ends the search with its own error', async () => {
  let calls = 0;
  const broken = () => {
    throw new SyntaxError(`Call ${++calls}.`);
  };
  await expect(tune(broken, { ...SEARCH, trials: 500 })).rejects.toThrow(new SyntaxError('Call 1.'));
  expect(calls).toBe(10);
  await expect(tune(() => ({ loss: 1 }), SEARCH)).rejects.toThrow('must return a number');
  await expect(tune(() => Number.NaN, SEARCH)).rejects.toThrow('The score is NaN');
});

test.each([
  [{}, 'at least one parameter'],
  [{ rate: [] }, 'at least one value'],
  [{ rate: 0.1 }, 'a list of JSON values'],
  [{ rate: [() => 1] }, 'a list of JSON values'],
  [{ rate: { min: 0, max: 1, log: true } }, 'min must be above 0'],
  [{ rate: { min: 2, max: 1 } }, 'min must be at most max'],
])('the space %o is refused', async (given, message) => {
  await expect(tune(() => 1, { ...SEARCH, space: given })).rejects.toThrow(message);
});

test('a watched fit ends on an abort, without waiting for its next validation', async () => {
  const data = await XShards.from(makeRows(200), { cluster: await clusterOf(1) });
  const [stop, ended] = [new AbortController(), []];
  const objective = async (_, trial) => {
    const actions = [{ when: new SeveralIteration(2), run: () => stop.abort(new Error('Enough.')) }, trial.watch()];
    const estimator = Estimator.fromModel({ model: classifier(), loss: LOSS, seed: 1 });
    return (await estimator.fit(data, { ...QUIET, epochs: 4, validationData: data, actions })).iteration;
  };
  const options = { space, concurrency: 1, signal: stop.signal, onTrial: (trial) => ended.push(trial) };
  await expect(tune(objective, options)).rejects.toThrow('Enough.');
  expect(ended).toMatchObject([{ state: 'interrupted', reports: [] }]);
});

test('real trials each train on an executor of their own, with the scores that one executor gives', async () => {
  const search = async (executors, higherIsBetter = false) => {
    const cluster = await clusterOf(executors);
    const [train, validationData] = await Promise.all(
      [1, 2].map((seed) => XShards.from(makeRows(200, seed), { cluster })),
    );
    const trainers = [];
    const objective = async ({ learningRate }, trial) => {
      const summaryDir = newFolder();
      const estimator = Estimator.fromModel({
        model: classifier(),
        loss: LOSS,
        optimizer: new Adam({ learningRate }),
        seed: 1,
        summaryDir,
      });
      await estimator.fit(train, { ...QUIET, epochs: 4, validationData, actions: [trial.watch()] });
      const { executors } = JSON.parse(readFileSync(join(summaryDir, 'events.jsonl'), 'utf8').split('\n')[0]);
      trainers.push(executors.map(({ id }) => id).join());
      return (await estimator.evaluate(validationData)).loss;
    };
    const rates = { learningRate: { min: 1e-4, max: 0.1, log: true } };
    return { ...(await tune(objective, { space: rates, trials: 6, cluster, higherIsBetter })), trainers };
  };
  const [one, two] = [await search(1), await search(2)];
  expect(two.trials).toEqual(one.trials);
  expect(new Set(two.trainers)).toEqual(new Set((await clusterOf(2)).executors.map(({ id }) => String(id))));
  expect(one.trials.find(({ state }) => state === 'stopped').reports).toHaveLength(2);
  await expect(search(1, true)).rejects.toThrow('give `higherIsBetter: false`');
});
