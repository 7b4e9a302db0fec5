/** The weights inside a `.keras` file. */
import { randomUUID } from 'node:crypto';
// This build sees only files in memory. In `h5wasm/node`, a link in a model could make HDF5 read any file on the disk.
import h5wasm, { type Group } from 'h5wasm';
import type { KerasWeights } from './format.ts';

const MAX_NESTING = 64;
/** No group or dataset is smaller, so a file that seems to hold more objects has repeated or circular links. */
const MIN_OBJECT_BYTES = 32;

async function withFile<Result>(
  bytes: Uint8Array | undefined,
  use: (file: InstanceType<typeof h5wasm.File>, bytesOf: () => Uint8Array) => Result,
): Promise<Result> {
  const library = await h5wasm.ready;
  // By default HDF5 prints errors and continues.
  library.activate_throwing_error_handler();
  const name = `${randomUUID()}.h5`;
  library.FS.writeFile(name, bytes ?? new Uint8Array(), { canOwn: true } as never);
  let file: InstanceType<typeof h5wasm.File> | undefined;
  try {
    file = new h5wasm.File(name, bytes ? 'r' : 'w');
    return use(file, () => {
      file?.close();
      file = undefined;
      return library.FS.readFile(name);
    });
  } finally {
    file?.close();
    library.FS.unlink(name);
  }
}

export function readHdf5Weights(bytes: Uint8Array): Promise<KerasWeights> {
  const weights: KerasWeights = new Map();
  let remaining = bytes.length;
  const take = (size: number, path: string): void => {
    remaining -= size;
    if (remaining < 0) throw new RangeError(`its weights claim more bytes than they have, at "${path}".`);
  };
  const visit = (group: Group, prefix: string, depth: number): void => {
    if (depth > MAX_NESTING) throw new RangeError(`its weights are nested more than ${MAX_NESTING} deep.`);
    for (const key of group.keys()) {
      const path = prefix + key;
      if (path === 'optimizer') continue;
      take(MIN_OBJECT_BYTES, path);
      const item = group.get(key);
      if (item instanceof h5wasm.Group) {
        visit(item, `${path}/`, depth + 1);
        continue;
      }
      if (!(item instanceof h5wasm.Dataset)) throw new Error(`its weight "${path}" is a link, not an array.`);
      const { dtype, metadata } = item;
      if (typeof dtype !== 'string' || !/^[<>][bhiqefd]$/i.test(dtype)) {
        throw new Error(`its weight "${path}" does not hold plain numbers.`);
      }
      take(metadata.total_size * metadata.size, path);
      const { value } = item;
      const values = ArrayBuffer.isView(value) ? (value as Float32Array) : [value];
      const isFloat32 = values instanceof Float32Array;
      weights.set(path, { shape: item.shape ?? [], values: isFloat32 ? values : Float32Array.from(values, Number) });
    }
  };
  return withFile(bytes, (file) => {
    visit(file, '', 0);
    return weights;
  }).catch((cause) => {
    // HDF5's own message is only a trace of its internal calls.
    if (!String(cause.message).includes('HDF5-DIAG')) throw cause;
    throw new Error('its weights are not valid HDF5. Save or copy the model again.', { cause });
  });
}

/** Creates `groups` even if they are empty, since older releases of Keras expect a group for every layer. */
export function writeWeights(weights: KerasWeights, groups: readonly string[]): Promise<Uint8Array> {
  return withFile(undefined, (file, bytesOf) => {
    const made = new Map<string, Group>([['', file]]);
    const split = (path: string): [string, string] => {
      const end = path.lastIndexOf('/');
      return [path.slice(0, Math.max(end, 0)), path.slice(end + 1)];
    };
    const groupAt = (path: string): Group => {
      const [parent, name] = split(path);
      if (!made.has(path)) made.set(path, groupAt(parent).create_group(name));
      return made.get(path) as Group;
    };
    groups.forEach(groupAt);
    for (const [path, { shape, values }] of weights) {
      const [parent, name] = split(path);
      groupAt(parent).create_dataset({ name, data: values, shape: [...shape], dtype: '<f' });
    }
    return bytesOf();
  });
}
