/**
 * `shardfit/serve` predicts on plain records in the caller's process, with the ONNX file that `save` wrote and the same
 * encoding code as training. To start quickly, it imports no package but ONNX Runtime: no tfjs, Arrow, DuckDB or zod.
 */
import { fileURLToPath } from 'node:url';
import type * as Runtime from 'onnxruntime-common';
import type { Estimator } from '../estimator/estimator.ts';
import { fileIn, requireModelFolder } from '../estimator/model-folder.ts';
import { FORWARD_FILE, type ServedModel, type ServingHeader } from '../estimator/model-format.ts';
import { explainOnnxFailure } from '../platform/musl.ts';
import { pathOf } from '../storage/paths.ts';
import { importUnbundled } from '../storage/unbundled.ts';
import type { Predictor } from './contract.ts';
import { openPredictor, requireForward } from './predictor.ts';

export type { Prediction, Predictor } from './contract.ts';

/** Opens a folder, local or in S3, that `Estimator.save` or `shardfit train` wrote. In a browser, pass its URL. */
export async function loadPredictor(location: string | URL): Promise<Predictor> {
  const dir = folderOf(location);
  const model = await servedModelIn(dir);
  const loading = importUnbundled<{ default: typeof Runtime }>('onnxruntime-node', 'A predictor');
  const { default: runtime } = await loading.catch(explainOnnxFailure);
  return openPredictor(runtime, model, dir);
}

function folderOf(location: string | URL): string {
  if (!(location instanceof URL) && (typeof location !== 'string' || location === '')) {
    throw new TypeError('loadPredictor takes the path of the folder that a model was saved to.');
  }
  const text = String(location);
  if (text.startsWith('s3:')) return pathOf(location);
  if (!/^https?:\/\//i.test(text)) return text.startsWith('file:') ? fileURLToPath(text) : text;
  throw new TypeError(
    `In Node, loadPredictor takes a folder, not the URL ${text}. Download the model, or bundle this code for a browser.`,
  );
}

async function servedModelIn(dir: string): Promise<ServedModel> {
  const stored = await requireModelFolder(dir);
  const header = stored.header as unknown as ServingHeader;
  if (header.forward) {
    requireForward(header, dir);
    return { header, onnx: await fileIn(dir, FORWARD_FILE, stored.files) };
  }
  const user = `The model in ${dir} was saved by an earlier release. Until it is saved again, its predictor`;
  await importUnbundled('@tensorflow/tfjs', user);
  const library = await importUnbundled<{ Estimator: typeof Estimator }>('shardfit', user);
  return (await library.Estimator.load(dir)).served();
}
