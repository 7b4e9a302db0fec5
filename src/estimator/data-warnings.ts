/** What an estimator says about the rows that it is given. */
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
import { encodingOf } from './encoding.ts';
import { differingColumns } from './first-release.ts';
import type { EstimatorSettings } from './settings.ts';

const CONSEQUENCES = {
  training: 'so the model cannot learn to predict it. Add rows of it, or hold out fewer',
  validation:
    'so the scores say nothing of it, and some, such as AUC, may be NaN. Hold out rows of it: a larger validationSplit, a split by class, or more data',
  scored: 'so some scores, such as AUC, are NaN. Score rows of every class',
};

/** With `among`, only the classes that it has rows of are missed. */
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

/** The feed is released if this fails, as it does when `warn` throws to make an error of a warning. */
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

/** Weights often follow from the label. A resumed run keeps the features that it began with. */
export function keepWeightOut(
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
    ? 'The model gets 0 in its place, through estimator.encoder. To save that input'
    : 'It stays one in this run, and may give the label away. For a new run';
  const message = `The sample weight "${column}" is among the encoder's features. ${outcome}, fit the encoder with it in excludeCols.`;
  warn({ kind: 'weightAsFeature', message });
}
