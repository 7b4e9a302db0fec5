import { readdirSync } from 'node:fs';
import { scratchFolder } from '#dist/shards/core/scratch.js';
import { partitionsOn } from '#dist/shards/core/store.js';
import { openCursor } from '#dist/shards/feed/cursor.js';

const spoolCount = () => readdirSync(scratchFolder()).filter((name) => name.endsWith('.records')).length;

/** Reads the partitions as training does: all open at once, a few rows from each in turn, into dirty buffers. */
export async function readAll({ handle, partitions, dtypes, augment }, context) {
  const { inputs, labels, groupsAt } = handle.layout;
  const passes = [];
  for (const { partition, rows, order } of partitions) {
    const tensors = [...inputs, ...labels].map(({ width }, index) =>
      new (dtypes[index] === 'int32' ? Int32Array : Float32Array)(rows * width).fill(-7),
    );
    const targets = {
      inputs: tensors.slice(0, inputs.length),
      labels: tensors.slice(inputs.length),
      weights: new Float32Array(rows),
      groups: groupsAt.map(() => new Float64Array(rows)),
    };
    passes.push({ rows, targets, cursor: await openCursor(context, handle, partition, { order, augment }) });
  }
  for (let from = 0; passes.some(({ rows }) => from < rows); from += 3) {
    for (const { rows, targets, cursor } of passes) {
      if (from < rows) cursor.read(from, Math.min(3, rows - from), targets, from);
    }
  }
  const whileOpen = { spools: spoolCount(), residentBytes: partitionsOn(context).residentBytes };
  for (const { cursor } of passes) cursor.close();
  return { targets: passes.map(({ targets }) => targets), ...whileOpen, spoolsLeft: spoolCount() };
}
