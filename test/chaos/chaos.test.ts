// Every kind of fault once. CHAOS_FAULTS asks for so many random ones instead, in fits that are numbered from
// CHAOS_SEED on. CHAOS_FIT runs one of those fits alone.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { SHARES_MEMORY } from '../training/hosts.ts';
import { CAN_MOUNT } from './disks.ts';
import { type Fit, runFit } from './fit.ts';
import { KINDS, randomScenario, type Scenario, SHORT_SCENARIOS, TRANSPORTS } from './scenario.ts';
import { Tally } from './tally.ts';
import { ITEMS, MEMBERS, ROWS, USERS } from './workload.mjs';

const { CHAOS_FAULTS, CHAOS_SEED = 1, CHAOS_FIT } = process.env;
/** A fit spends much of its time waiting for a timeout or for one process. */
const FITS_AT_ONCE = 3;
const EXPLAINED = {
  'shared memory': /Shared memory: yes/,
  'one hop': /one hop.*\nShared memory: no/,
  slices: /two hops.*\nShared memory: no/,
  'mixed hosts': /Shared memory: within groups/,
};

const folder = mkdtempSync(join(tmpdir(), 'shardfit-chaos-'));
afterAll(() => rmSync(folder, { recursive: true }));
const csv = join(folder, 'rows.csv');
const lines = Array.from({ length: ROWS }, (_, id) => {
  const numbers = [1, 2, 3].map((column) => Math.sin(id * id * column));
  const y = numbers.indexOf(Math.max(...numbers));
  return [id, (id * id) % USERS, (id * 7919) % MEMBERS, id % ITEMS, ...numbers, y, 'abc'[y]];
});
writeFileSync(csv, ['id,user,member,item,a,b,c,y,name', ...lines].join('\n'));

const undisturbedFits = new Map<string, Promise<Fit>>();

/** One serves every transport, since all give the same bits. */
function undisturbed({ model, executors }: Scenario) {
  const name = `${model} on ${executors}`;
  if (!undisturbedFits.has(name)) {
    const scenario: Scenario = { name, model, executors, transport: 'shared memory', launcher: 'local', episodes: [] };
    undisturbedFits.set(name, runFit(scenario, csv));
  }
  return undisturbedFits.get(name) as Promise<Fit>;
}

async function survive(scenario: Scenario, tally: Tally) {
  const [fit, expected] = await Promise.all([runFit(scenario, csv), undisturbed(scenario)]);
  const hasHeld = fit.heldUntil === Infinity;
  let largest = 0;
  for (const [name, values] of Object.entries(expected.figures)) {
    const found = fit.figures[name];
    const first = values.findIndex((value, at) => {
      const gap = Math.abs(value - found[at]);
      largest = Math.max(largest, gap);
      return hasHeld || (name === 'losses' && at < fit.heldUntil) ? !Object.is(value, found[at]) : !(gap <= 1e-5);
    });
    const difference = `${name}[${first}] is ${found[first]}, not ${values[first]}`;
    expect([found.length, first], `${difference}\n${fit.diary}\n`).toEqual([values.length, -1]);
  }
  if (hasHeld) expect(fit.accuracies).toEqual(expected.accuracies);
  // A spare may have come from any host.
  const isLayoutKnown = hasHeld && !(scenario.spares && scenario.transport === 'mixed hosts');
  if (SHARES_MEMORY && isLayoutKnown && fit.explanation) expect(fit.explanation).toMatch(EXPLAINED[scenario.transport]);
  tally.add(scenario.transport, fit, largest);
  return fit;
}

test.runIf(!CHAOS_FAULTS && !CHAOS_FIT)(
  `every kind of fault${CAN_MOUNT ? '' : ' but full disks'} changes no result and leaves no process`,
  { timeout: 900_000 },
  async () => {
    const tally = new Tally();
    const fits = await Promise.allSettled(SHORT_SCENARIOS.map((scenario) => survive(scenario, tally)));
    for (const fit of fits) if (fit.status === 'rejected') throw fit.reason;
    expect(KINDS.filter((kind) => tally.count({ kind }) === 0)).toEqual([]);
  },
);

test.runIf(CHAOS_FIT)(`fit ${CHAOS_FIT} survives its faults`, { timeout: 900_000 }, async () => {
  const scenario = randomScenario(Number(CHAOS_FIT));
  console.log(JSON.stringify(scenario));
  console.log((await survive(scenario, new Tally())).diary);
});

test.runIf(CHAOS_FAULTS && !CHAOS_FIT)(`fits survive ${CHAOS_FAULTS} faults`, { timeout: 0 }, async () => {
  expect(CAN_MOUNT, 'Full disks need Linux, and leave to make a user namespace').toBe(true);
  const tally = new Tally();
  const failed: number[] = [];
  let next = Number(CHAOS_SEED);
  const lane = async () => {
    while (tally.count() < Number(CHAOS_FAULTS) && failed.length < 5) {
      const seed = next++;
      const { episodes, name, ...layout } = randomScenario(seed);
      const title = `${name} ${JSON.stringify(layout)}`;
      try {
        await survive({ episodes, name, ...layout }, tally);
        console.log(`${title}: ${tally.count()} faults so far`);
      } catch (error) {
        failed.push(seed);
        console.error(`${title} FAILED: ${(error as Error).message}`);
      }
    }
  };
  await Promise.all(Array.from({ length: FITS_AT_ONCE }, lane));
  console.log(String(tally));
  expect(failed, 'Run one of these fits alone with CHAOS_FIT').toEqual([]);
  // A few fits cannot have everything.
  if (tally.count() < 500) return;
  expect(KINDS.filter((kind) => tally.count({ kind }) === 0)).toEqual([]);
  expect(TRANSPORTS.filter((transport) => tally.count({ transport, moment: 'recovering' }) === 0)).toEqual([]);
});
