/** A `.keras` file: a zip of the description, the version and the weights. */
import { type FileEntry, Uint8ArrayReader, Uint8ArrayWriter, ZipReader, ZipWriter } from '@zip.js/zip.js';
import { readHdf5Weights, writeWeights } from './hdf5.ts';
import type { KerasModel } from './import.ts';
import { MAX_JSON_BYTES, parseDescription } from './json.ts';

const MAX_WEIGHT_BYTES = 2 ** 31 - 1;
const MAX_ENTRIES = 1000;
const [CONFIG, METADATA, WEIGHTS] = ['config.json', 'metadata.json', 'model.weights.h5'];

/** Unpacks three known entries into memory, so malicious paths and nested archives have no effect. */
export async function readArchive(bytes: Uint8Array): Promise<KerasModel> {
  const zip = new ZipReader(new Uint8ArrayReader(bytes), { useWebWorkers: false, checkSignature: true });
  const entries = new Map<string, FileEntry>();
  let count = 0;
  for await (const entry of zip.getEntriesGenerator()) {
    if (++count > MAX_ENTRIES) throw new RangeError(`it has more than ${MAX_ENTRIES} entries.`);
    if (!entry.directory) entries.set(entry.filename, entry);
  }
  const unpack = async (name: string, limit: number): Promise<Uint8Array> => {
    const entry = entries.get(name);
    if (!entry) throw new Error(`it has no ${name}. Write it with model.save("model.keras"), in one piece.`);
    const { uncompressedSize: size } = entry;
    if (size > limit) throw new RangeError(`its ${name} has ${size} bytes, and the limit is ${limit}.`);
    return entry.getData(new Uint8ArrayWriter()).catch((cause: Error) => {
      throw new Error(`its ${name} is damaged (${cause.message}). Copy the file again.`, { cause });
    });
  };
  return {
    description: parseDescription(await unpack(CONFIG, MAX_JSON_BYTES)),
    version: String(parseDescription(await unpack(METADATA, MAX_JSON_BYTES)).keras_version),
    weights: await readHdf5Weights(await unpack(WEIGHTS, MAX_WEIGHT_BYTES)),
  };
}

export async function writeArchive(
  { description, version, weights }: KerasModel,
  groups: readonly string[],
): Promise<Uint8Array> {
  // Keras seeks within the weights, which is quick only where they are not compressed.
  const zip = new ZipWriter(new Uint8ArrayWriter(), { useWebWorkers: false, level: 0 });
  const json = (value: object): Uint8ArrayReader =>
    new Uint8ArrayReader(new TextEncoder().encode(JSON.stringify(value)));
  await zip.add(METADATA, json({ keras_version: version }));
  await zip.add(CONFIG, json(description));
  await zip.add(WEIGHTS, new Uint8ArrayReader(await writeWeights(weights, groups)));
  return zip.close();
}
