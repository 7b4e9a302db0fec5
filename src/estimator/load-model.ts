import type { LayersModel } from '@tensorflow/tfjs';
import { isMissing, join, read, stat } from '../storage/index.ts';
import { MODEL_FILE } from './model-format.ts';
import { readArtifacts, readLayersModel } from './saved-model.ts';
import { checkPath } from './schemas.ts';

/** The most that Node reads into one buffer. */
const MAX_FILE_BYTES = 2 ** 31 - 1;

/**
 * Opens a tfjs `model.json` or its folder, including one converted from Keras 2 or 3, or a `.keras` file. Anything that
 * would predict differently from the original is rejected, with its name. Loading never runs code from a file.
 */
export async function loadModel(path: string): Promise<LayersModel> {
  checkPath('loadModel', path);
  let file = path;
  try {
    if ((await stat(path))?.kind === 'folder') file = join(path, MODEL_FILE);
    return await modelIn(file);
  } catch (cause) {
    if (isMissing(cause))
      throw new Error(`${file} does not exist. Give a model.json, its folder or a .keras file.`, { cause });
    const { message } = cause as Error;
    throw message.includes(file) ? cause : new Error(`${file} cannot be loaded: ${message}`, { cause });
  }
}

async function modelIn(file: string): Promise<LayersModel> {
  const size = (await stat(file))?.size ?? 0;
  if (size > MAX_FILE_BYTES) throw new RangeError(`it has ${size} bytes, and the limit is ${MAX_FILE_BYTES}.`);
  const bytes = await read(file);
  const start = bytes.toString('latin1', 0, 4);
  if (start === '\x89HDF') {
    throw new Error('it is a bare HDF5 file. Open it in Keras, and write it again with model.save("model.keras").');
  }
  const { modelFromKeras, storedWeightsOf } = await import('../keras/import.ts');
  if (start.startsWith('PK')) {
    const { readArchive } = await import('../keras/archive.ts');
    return modelFromKeras(await readArchive(bytes));
  }
  const { parseDescription } = await import('../keras/json.ts');
  const { checkModelJson, descriptionIn, kerasVersionOf } = await import('../keras/model-json.ts');
  const json = parseDescription(bytes);
  checkModelJson(json);
  const version = kerasVersionOf(json);
  if (!version) return readLayersModel(file);
  return modelFromKeras({
    description: descriptionIn(json),
    version,
    weights: storedWeightsOf(await readArtifacts(file)),
  });
}
