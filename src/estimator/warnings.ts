/** Warnings about an estimator's data, encoder and precision. */
import { isDeepStrictEqual } from 'node:util';
import { quoteAll } from '../../shards/features/faults.ts';
import { classesOf } from '../../shards/features/pipeline/encoding.ts';
import { unseenWarnings } from '../../shards/features/tabular/unseen.ts';
import { withoutWeight } from '../../shards/features/tabular/weight.ts';
import { TabularEncoder } from '../../shards/features/tabular-encoder.ts';
import type { Warn } from '../../shards/features/warnings.ts';
import type { Census } from '../../shards/feed/census.ts';
import type { Feed } from '../../shards/feed/contract.ts';
import type { XShards } from '../../shards/xshards.ts';
import type { ReplicaDescription } from '../training/protocol.ts';
import { encodingOf } from './encoding.ts';
import { differingColumns } from './first-release.ts';
import type { EstimatorSettings } from './settings.ts';

const CONSEQUENCES = {
  training: 'so the model cannot learn to predict it. Add rows of it, or hold out fewer',
  validation:
    'so the scores say nothing of it, and some, such as AUC, may be NaN. Hold out rows of it: use a larger `validationSplit`, a split by class, or more data',
  scored: 'so some scores, such as AUC, are NaN. Score rows of every class',
};

/** With `among`, a class counts as missing only if `among` has rows of it. */
export function warnOfMissingClasses(
  settings: EstimatorSettings,
  role: keyof typeof CONSEQUENCES,
  { classCounts }: Census,
  warn: Warn,
  among?: Census,
): void {
  const classes = classesOf(encodingOf(settings), [classCounts?.length ?? 0])?.classes;
  const missing = [...(classCounts?.keys() ?? [])].filter(
    (index) => classCounts?.[index] === 0 && among?.classCounts?.[index] !== 0 && classes?.[index] !== null,
  );
  if (missing.length === 0) return;
  const names = quoteAll(missing.map((index) => String(classes?.[index] ?? index)));
  const message = `No ${role} row has ${missing.length > 1 ? 'any of the classes' : 'the class'} ${names}, ${CONSEQUENCES[role]}.`;
  warn({ kind: 'missingClasses', message });
}

/** Releases the feed on failure, which includes a `warn` that throws to turn the warning into an error. */
export async function warnOfUnseen(
  { encoder }: EstimatorSettings,
  data: XShards,
  feed: Feed,
  warn: Warn,
): Promise<void> {
  if (!encoder) return;
  try {
    for (const warning of await unseenWarnings(data, encoder.state, feed.census.unlisted)) warn(warning);
  } catch (error) {
    await feed.release();
    throw error;
  }
}

export function warnOfFixedInputs({ encoder, givenEncoder }: EstimatorSettings, warn: Warn): void {
  if (!encoder || !givenEncoder || isDeepStrictEqual(encoder.inputs, givenEncoder.inputs)) return;
  const message =
    `The model's inputs suit only an encoder that treats ${quoteAll(differingColumns(encoder, givenEncoder))} as release 0.1 did, ` +
    'which may keep a row number, drop a list, or take numbers for text. It trains with that one, as estimator.encoder. ' +
    'For the corrected features, build the model from encoder.featureCount or encoder.inputs.';
  warn({ kind: 'fixedInputs', message });
}

/** Removes the sample weight from the features, since it often leaks the label. A resumed run keeps its features. */
export function excludeSampleWeight(
  settings: EstimatorSettings,
  column: string | undefined,
  isResumed: boolean,
  warn: Warn,
): void {
  const { encoder } = settings;
  if (column === undefined || !encoder?.featureCols.includes(column) || encoder.state.hasNamedFeatures) return;
  const state = isResumed ? undefined : withoutWeight(encoder.state, column);
  if (state) settings.encoder = TabularEncoder.fromState(state);
  const outcome = state
    ? 'The model gets 0 in its place, through estimator.encoder. To remove that input'
    : 'It stays a feature in this run, and may leak the label. For a new run';
  const message = `The sample weight "${column}" is among the encoder's features. ${outcome}, fit the encoder with it in \`excludeCols\`.`;
  warn({ kind: 'weightAsFeature', message });
}

const warnedOfFloat32 = new WeakSet<EstimatorSettings>();

/** Warns once for each estimator, however many executors, fits and recoveries it has. */
export function warnOfFloat32(settings: EstimatorSettings, executors: readonly ReplicaDescription[], warn: Warn): void {
  const reasons = executors.flatMap(({ backend }) => backend.float32Reason ?? []);
  if (reasons.length === 0 || warnedOfFloat32.has(settings)) return;
  warnedOfFloat32.add(settings);
  const where = reasons.length < executors.length ? ` on ${reasons.length} of ${executors.length} executors` : '';
  const message = `training in float32 instead of bfloat16${where}: ${[...new Set(reasons)].join('; ')}.`;
  warn({ kind: 'engine', message });
}
