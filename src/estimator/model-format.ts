/** What a saved model's folder holds. A browser reads this too, so it imports nothing at run time. */
import type { StoredTransformer } from '../../shards/features/stored.ts';
import type { TensorRequirement } from '../../shards/feed/contract.ts';
import type { FittedColumns } from './settings.ts';

export const FORMAT = 'shardfit-estimator';
export const MODEL_VERSION = 2;
export const [MODEL_FILE, WEIGHTS_FILE, SETTINGS_FILE] = ['model.json', 'weights.bin', 'shardfit.json'];
/** Not `model.onnx`, which users choose for their own exports to the same folder. */
export const FORWARD_FILE = 'shardfit.onnx';

/** The inputs and outputs of the forward pass, in the order of its ONNX graph. */
export interface ForwardSignature {
  readonly inputs: readonly TensorRequirement[];
  readonly outputs: readonly { readonly name: string; readonly shape: readonly number[] }[];
}

/** The keys of `shardfit.json` that a predictor needs. */
export interface ServingHeader {
  readonly encoder?: StoredTransformer;
  readonly columns: FittedColumns;
  readonly fromLogits?: boolean;
  readonly threshold?: number;
  /** `refusal` says why the model could not be compiled. Absent in a model that release 0.1 saved. */
  readonly forward?: ForwardSignature | { readonly refusal: string };
}

export interface ServedModel {
  readonly header: ServingHeader;
  readonly onnx?: Uint8Array;
}

export function refuseNewer(path: string, { format, version }: Record<string, unknown>): void {
  if (format !== FORMAT || !(Number(version) > MODEL_VERSION)) return;
  throw new Error(
    `${path} has format version ${version}, and this release reads up to ${MODEL_VERSION}. Upgrade shardfit.`,
  );
}
