/**
 * Records which encoder a checkpoint's weights were trained with. A program that resumes fits its encoder again, and a
 * later release may fit it differently. So the checkpoint stores its encoder, and the resumed run uses that one.
 */

import { createHash } from 'node:crypto';
import { stepsOfEncoder } from '../../shards/features/pipeline/encoding.ts';
import type { Pipeline } from '../../shards/features/pipeline.ts';
import type { TabularState } from '../../shards/features/tabular/state.ts';
import { TabularEncoder } from '../../shards/features/tabular-encoder.ts';
import { version1Of } from './first-release.ts';
import type { EstimatorSettings } from './settings.ts';

/** Increment this whenever the same data and options give a different encoder than before. */
const FITTING_RULES = 2;

/** The keys of a version 1 encoder, in order. Parsing formats are left out, since they do not affect the weights. */
const DIGESTED_KEYS = [
  ...['format', 'version', 'features', 'label', 'ignored', 'kind', 'task', 'column', 'mean', 'deviation', 'indicator'],
  ...['cycles', 'width', 'vocabulary', 'type', 'classes', 'counts', 'reason'],
  // Only an encoder with the options `bins` or `text` has these.
  ...['bins', 'median', 'spread', 'edges', 'length', 'vocabularySize'],
];

export interface EncoderRecord {
  /** The digest of the encoder that the program passed. */
  readonly encoder?: string;
  /** The encoder in use, as JSON, and the `FITTING_RULES` of the program's encoder. Release 0.1 stored neither. */
  readonly trainedEncoder?: { readonly json: string; readonly rules: number };
  /** A pipeline's steps before any `TabularEncoder`, as JSON text. */
  readonly steps?: string;
  /** Present with `steps`: the columns that the model read, for a warm start. */
  readonly columns?: Pick<EstimatorSettings['columns'], 'featureCols' | 'labelCols'>;
}

/** Caches a result for each encoder, because a vocabulary may be large and checkpoints frequent. */
function memoised<Encoder extends object = TabularEncoder>(make: (encoder: Encoder) => string): typeof make {
  const cache = new WeakMap<Encoder, string>();
  return (encoder) => cache.get(encoder) ?? (cache.set(encoder, make(encoder)).get(encoder) as string);
}

const jsonOf = memoised((encoder) => JSON.stringify(encoder));
const digestOf = memoised(({ state }) => digestOfState(state));
/** Leaves out `ignored`: why a column was left out makes no difference to a model. */
const modelDigestOf = memoised(({ state }) => digestOfState({ ...state, ignored: [] }));

function digestOfState(state: TabularState): string {
  const json = JSON.stringify({ format: 'shardfit.TabularEncoder', version: 1, ...state }, DIGESTED_KEYS);
  return createHash('sha256').update(json).digest('hex');
}

const stepsJsonOf = memoised<Pipeline>(({ state }) => JSON.stringify(stepsOfEncoder(state).steps));

export function stepsRecordOf({ pipeline }: EstimatorSettings): EncoderRecord['steps'] {
  return pipeline && stepsOfEncoder(pipeline.state).steps.length > 0 ? stepsJsonOf(pipeline) : undefined;
}

export function recordOf(settings: EstimatorSettings): EncoderRecord {
  const { givenEncoder, encoder } = settings;
  const { featureCols, labelCols } = settings.columns;
  const steps = stepsRecordOf(settings);
  if (!givenEncoder || !encoder)
    return { steps, columns: steps === undefined ? undefined : { featureCols, labelCols } };
  return { encoder: digestOf(givenEncoder), trainedEncoder: { json: jsonOf(encoder), rules: FITTING_RULES }, steps };
}

/** The encoder to use with the checkpoint, or undefined when `given` was fitted on other data or with other options. */
export function trainedEncoder(record: EncoderRecord, given: TabularEncoder): TabularEncoder | undefined {
  if (record.encoder === undefined) return undefined;
  if (!record.trainedEncoder) {
    if (record.encoder === digestOf(given)) return given;
    return version1Of(given, (state) => digestOfState(state) === record.encoder);
  }
  const { json, rules } = record.trainedEncoder;
  if (json === jsonOf(given)) return given;
  const stored = TabularEncoder.fromJSON(JSON.parse(json));
  const fits =
    record.encoder === digestOf(given) ||
    modelDigestOf(stored) === modelDigestOf(given) ||
    (rules !== FITTING_RULES && stored.labelCol === given.labelCol);
  return fits ? stored : undefined;
}

/** Whether both give a model the same inputs and label. */
export function encodeAlike(first: TabularEncoder, second: TabularEncoder): boolean {
  return (
    first === second || (first.featureCount === second.featureCount && modelDigestOf(first) === modelDigestOf(second))
  );
}
