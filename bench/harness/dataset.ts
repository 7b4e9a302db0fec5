import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { learningRate, type Workload } from '../workloads.ts';

export interface Dataset {
  readonly inputs: readonly (Float32Array | Int32Array)[];
  readonly labels: Int32Array;
}

/**
 * Seeded rows with a signal to learn: a class shifts its own share of the features, or decides half of the ids. One
 * label in five is then redrawn, so that gradients do not vanish, which would not be a typical load.
 */
export function makeDataset({ batchSize, stepsPerEpoch, inputs, classes }: Workload): Dataset {
  let state = 1;
  const uniform = (count: number): Float32Array =>
    new Float32Array(count).map(() => {
      state = (Math.imul(state, 1664525) + 1013904223) | 0;
      return (state >>> 8) / 2 ** 24;
    });
  const rows = batchSize * stepsPerEpoch;
  const truth = Int32Array.from(uniform(rows), (value) => Math.min(value * classes, classes - 1));
  return {
    inputs: inputs.map(({ shape, ids }) => {
      const width = shape.reduce((size, length) => size * length);
      const noise = uniform(rows * width);
      const classAt = (index: number): number => truth[Math.floor(index / width)];
      if (ids === undefined) {
        return noise.map(
          (value, index) =>
            value - 0.5 + (Math.floor(((index % width) * classes) / width) === classAt(index) ? 0.3 : 0),
        );
      }
      return Int32Array.from(noise, (value, index) => {
        const id = Math.floor(value * 2 * ids) % ids;
        return value < 0.5 ? id : (id - (id % classes) + classAt(index)) % ids;
      });
    }),
    labels: Int32Array.from(uniform(rows), (value, row) =>
      value < 0.2 ? Math.floor(value * 5 * classes) % classes : truth[row],
    ),
  };
}

/** Every contender reads these files, so all train on the same rows. */
export function writeDataset(folder: string, workload: Workload): void {
  const { inputs, labels } = makeDataset(workload);
  for (const [index, { name }] of workload.inputs.entries()) writeFileSync(join(folder, `${name}.bin`), inputs[index]);
  writeFileSync(join(folder, 'labels.bin'), labels);
  writeFileSync(join(folder, 'workload.json'), JSON.stringify({ ...workload, learningRate }));
}
