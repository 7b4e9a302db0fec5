// Locks the folder it is given and writes checkpoints until it is killed. In `stall` mode it stops for good halfway
// through the second one, at the moment when the store asks for the bytes of the last array.
import { writeSync } from 'node:fs';
import { CheckpointStore } from '#dist/src/checkpoint/store.js';

const [folder, mode] = process.argv.slice(2);
const store = new CheckpointStore(folder);
await store.lock();
for (let iteration = 1; ; iteration++) {
  const values = new Float32Array(50_000).fill(iteration);
  const last = values.slice();
  if (mode === 'stall' && iteration === 2) {
    last.subarray = () => {
      writeSync(1, 'stalled\n');
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
    };
  }
  const weights = [{ name: 'w', shape: [values.length], values, optimizerState: [last], extras: {} }];
  await store.write({ iteration, weights, state: null }, { keep: 1, best: false });
  if (mode !== 'stall' && iteration === 1) writeSync(1, 'writing\n');
}
