import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, readdir, readFile, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { lockFolder } from '../../src/checkpoint/lock.ts';
import { CheckpointStore } from '../../src/checkpoint/store.ts';

const pathHere = (path) => fileURLToPath(new URL(path, import.meta.url));

const checkpointAt = (iteration) => ({
  iteration,
  weights: [
    {
      name: 'größe/kernel',
      shape: [2, 2],
      values: Float32Array.of(9, iteration, -0, NaN, 1e-40).subarray(1),
      optimizerState: [Float32Array.of(1, 2, 3, 4), Float32Array.of(5, 6, 7, 8)],
      extras: { average: Float32Array.of(0.1, 0.2, 0.3, 0.4) },
    },
    { name: '#empty', shape: [0], values: new Float32Array(0), optimizerState: [], extras: {} },
  ],
  state: { scores: [NaN, Infinity, -Infinity, 0.1, null], text: ['NaN', '#NaN', '##', '#', ''] },
});

let folder: string;
let store: CheckpointStore;
const fileOf = (step) => join(folder, `step-${String(step).padStart(9, '0')}.ckpt`);
const write = (step, { keep = 5, best = false } = {}) => store.write(checkpointAt(step), { keep, best });

beforeEach(async () => {
  folder = await mkdtemp(join(tmpdir(), 'shardfit checkpoints-'));
  store = new CheckpointStore(folder);
});
afterEach(() => rm(folder, { recursive: true, force: true }));

async function startWriter(mode) {
  const child = spawn(process.execPath, [pathHere('writer.mjs'), folder, mode], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const exited = once(child, 'exit');
  const kill = () => {
    child.kill('SIGKILL');
    return exited;
  };
  onTestFinished(async () => void (await kill()));
  await once(child.stdout, 'data');
  return { pid: child.pid, kill };
}

test('a checkpoint reads back as it was written', async () => {
  await write(7);
  expect(await store.read(7)).toEqual(checkpointAt(7));
});

test('an array of many pieces reads back', async () => {
  const values = new Float32Array(2_500_001).map((_, index) => index);
  const weights = [{ name: 'w', shape: [values.length], values, optimizerState: [], extras: {} }];
  await store.write({ iteration: 1, weights, state: {} }, { keep: 1, best: false });
  expect(Buffer.from((await store.read(1)).weights[0].values.buffer).equals(Buffer.from(values.buffer))).toBe(true);
});

test('the first format still opens, and a newer one is refused and not passed over', async () => {
  expect(await new CheckpointStore(pathHere('../fixtures/checkpoint/v1')).read('best')).toEqual(checkpointAt(12));
  await write(1);
  await write(2);
  const body = (await readFile(fileOf(2))).subarray(0, -32);
  body.writeUInt32LE(3, 8);
  await writeFile(fileOf(2), [body, createHash('sha256').update(body).digest()]);
  await expect(store.newest(vi.fn())).rejects.toThrow(/format version 3.*Upgrade/);
});

test('the second format opens, with its packed list', async () => {
  const epochs = Array.from({ length: 40 }, (_, epoch) => ({ epoch, loss: 1 / epoch }));
  const { state, ...rest } = checkpointAt(12);
  const stored = await new CheckpointStore(pathHere('../fixtures/checkpoint/v2')).read('best');
  expect(stored).toEqual({ ...rest, state: { ...state, epochs } });
});

test('the last n and the best are kept, and other files are left alone', async () => {
  await writeFile(join(folder, 'step-1.ckpt.notes'), '');
  for (const step of [1, 2, 3, 9, 10]) await write(step, { keep: 2, best: step <= 2 });
  expect(await store.steps()).toEqual([2, 9, 10]);
  expect((await store.read('best')).iteration).toBe(2);
  await write(10, { keep: 2, best: true });
  await write(10, { keep: 2 });
  expect((await readdir(folder)).sort()).toEqual([
    'step-000000009.ckpt',
    'step-000000010.best.ckpt',
    'step-1.ckpt.notes',
  ]);
  await write(11, { keep: Infinity });
  expect(await store.steps()).toEqual([9, 10, 11]);
});

test('a missing checkpoint is reported with those that exist', async () => {
  expect(await new CheckpointStore(join(folder, 'absent')).newest(vi.fn())).toBeUndefined();
  await write(3);
  await write(6);
  await expect(store.read(4)).rejects.toThrow(/no checkpoint of step 4. It has steps 3, 6/);
  await expect(store.read('best')).rejects.toThrow(/no best checkpoint.*validation/);
});

test('damage anywhere is named, and the checkpoint before is used', async () => {
  await write(1);
  await write(2);
  const sound = await readFile(fileOf(2));
  const places = [0, 8, 12, 15, 40, sound.length - 40, sound.length - 1];
  const flipped = places.map((place) => sound.map((byte, index) => (index === place ? byte ^ 4 : byte)));
  for (const bytes of [...flipped, ...places.map((place) => sound.subarray(0, place)), [sound, sound]]) {
    await writeFile(fileOf(2), bytes);
    const onDamaged = vi.fn();
    expect(await store.newest(onDamaged)).toEqual(checkpointAt(1));
    expect(onDamaged.mock.calls).toEqual([[expect.stringContaining(`${fileOf(2)} is damaged`)]]);
  }
  await writeFile(fileOf(1), '');
  await expect(store.newest(vi.fn())).rejects.toThrow(/is damaged.*no earlier one/);
});

test('checkpoints of an abandoned course or an earlier run are moved, not deleted', async () => {
  for (const step of [10, 20, 30]) await write(step, { best: step === 30 });
  await write(15);
  expect(await store.steps()).toEqual([10, 15]);
  expect(await new CheckpointStore(join(folder, 'earlier-1')).steps()).toEqual([20, 30]);
  const aside = await store.setAside();
  expect(await new CheckpointStore(aside).steps()).toEqual([10, 15]);
  expect(await store.steps()).toEqual([]);
  expect(await store.setAside()).toBeUndefined();
});

test('a kill in the middle of a write leaves the checkpoint before, and the folder free', async () => {
  const writer = await startWriter('stall');
  await expect(store.lock()).rejects.toThrow(`Another fit (process ${writer.pid} on`);
  await writer.kill();
  const partial = (await readdir(folder)).find((name) => name.endsWith('.tmp'));
  expect((await stat(join(folder, partial))).size).toBeGreaterThan(200_000);

  const unlock = await store.lock();
  const onDamaged = vi.fn();
  expect((await store.newest(onDamaged)).iteration).toBe(1);
  expect(onDamaged).not.toHaveBeenCalled();
  await write(2, { keep: 1 });
  await unlock();
  expect(await readdir(folder)).toEqual(['step-000000002.ckpt']);
});

test('a reader always finds a whole checkpoint while another process writes and prunes', async () => {
  const writer = await startWriter('loop');
  const onDamaged = vi.fn();
  for (let seen = 0; seen < 40; ) {
    const { iteration, weights } = await store.newest(onDamaged);
    expect(weights[0].optimizerState[0].at(-1)).toBe(iteration);
    seen = iteration;
  }
  await writer.kill();
  expect(onDamaged).not.toHaveBeenCalled();
});

describe('the lock', () => {
  test('never goes to two who ask at once, and is free again after release', async () => {
    const outcomes = await Promise.allSettled([1, 2, 3].map(() => new CheckpointStore(folder).lock()));
    const winners = outcomes.filter(({ status }) => status === 'fulfilled');
    expect(winners.length).toBeLessThanOrEqual(1);
    for (const { value: unlock } of winners) await unlock();
    const unlock = await store.lock();
    await expect(new CheckpointStore(folder).lock()).rejects.toThrow(/Another fit/);
    await unlock();
  });

  test.runIf(process.platform === 'linux')(
    "is taken from a dead holder whose id is now another process's",
    async () => {
      const unlock = await store.lock();
      const [name] = await readdir(folder);
      await unlock();
      await writeFile(join(folder, name.replace(new RegExp(`-${process.pid}-\\d+-`), `-${process.pid}-1-`)), '');
      await (await store.lock())();
      expect(await readdir(folder)).toEqual([]);
    },
  );

  test('of another host holds while it beats, and is taken over once it is silent', async () => {
    const claim = join(folder, '.lock-elsewhere-1-1-token-node-7');
    await writeFile(claim, '');
    let beats = 0;
    const beat = setInterval(() => utimes(claim, 0, ++beats).catch(() => {}), 10);
    await expect(lockFolder(folder)).rejects.toThrow(/process 1 on node-7/);
    clearInterval(beat);
    await (await lockFolder(folder, 200)).release();
    expect(await readdir(folder)).toEqual([]);
  });

  test('once lost, stops its holder from writing', async () => {
    const unlock = await store.lock();
    await rm(join(folder, (await readdir(folder))[0]));
    await expect(write(1)).rejects.toThrow(/lock .* is gone/);
    await unlock();
  });

  test('refuses a modelDir that is a file', async () => {
    await write(1);
    await expect(new CheckpointStore(fileOf(1)).lock()).rejects.toThrow(/modelDir .* must be a folder/);
  });
});
