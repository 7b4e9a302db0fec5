/** Loads stored weights by name. If the encoders differ, rows and columns are matched by the values they represent. */
import type { LayerVariable } from '@tensorflow/tfjs';
import { meaningsOf } from '../../../shards/features/meanings.ts';
import { featureColsOf } from '../../../shards/features/pipeline/encoding.ts';
import { encodingOf, modelContextOf } from '../encoding.ts';
import type { Columns } from '../options.ts';
import type { EstimatorSettings } from '../settings.ts';
import type { WeightMatching } from './match.ts';
import { rearranged } from './rearrange.ts';
import { rebinned } from './rebin.ts';
import { readWarmStart, type Stored, type StoredWeight } from './stored.ts';

export interface WarmStartOptions {
  /** Takes this checkpoint of a `modelDir`. Default: a saved model in the folder, else its newest checkpoint. */
  readonly checkpoint?: number | 'best';
  /** With a `Pipeline`, the columns that this model reads. Default: those of its last fit, else the stored model's. */
  readonly featureCols?: Columns;
  readonly labelCols?: Columns;
}

export interface WarmStartReport {
  readonly loaded: readonly string[];
  /** The model's weights that keep their values. */
  readonly skipped: readonly { readonly name: string; readonly reason: string }[];
  /** Stored weights whose names the model does not have. */
  readonly unused: readonly string[];
  /** Present when both models have encoders, and those differ. */
  readonly byValue?: {
    /** Those of `loaded` whose rows or columns were matched by value. */
    readonly weights: readonly string[];
    /** The slots, ids and classes that only the new encoder has, such as "colour=teal". */
    readonly added: readonly string[];
    /** Those that only the stored encoder has. */
    readonly dropped: readonly string[];
    /** Changes that could not be matched. The weights that were loaded by name may be wrong for them. */
    readonly unmatched: readonly { readonly name: string; readonly reason: string }[];
  };
}

const MAX_SHOWN = 3;

async function matchingFor(
  settings: EstimatorSettings,
  { encoding: before, reading }: Stored,
  options: WarmStartOptions,
): Promise<WeightMatching | undefined> {
  const { model, encoder, pipeline, columns, inputShapes } = settings;
  if (!(encoder || pipeline) || !before) return undefined;
  if (before === 'unknown') {
    const reason = 'it is not the one that the checkpoint was trained with, which that release did not store';
    return { axes: new Map(), added: [], dropped: [], unmatched: [{ name: 'the encoder', reason }] };
  }
  const { matchByValue } = await import('./match.ts');
  const { featureCols = columns.featureCols ?? before.featureCols, labelCols = columns.labelCols ?? before.labelCols } =
    options;
  const now = encodingOf(settings, { featureCols, labelCols });
  const modelContext = modelContextOf(now, model, columns.reading ?? reading, inputShapes);
  const matching = matchByValue(
    model,
    meaningsOf({ ...before, featureCols: featureColsOf(before) }, modelContext),
    meaningsOf(now, modelContext),
  );
  const { axes, added, dropped, unmatched } = matching;
  return axes.size + added.length + dropped.length + unmatched.length > 0 ? matching : undefined;
}

/** The values to give the weight, or why there are none. */
function valuesFor(
  weight: LayerVariable,
  source: StoredWeight | undefined,
  matching?: WeightMatching,
): Float32Array | string {
  if (!source) return 'no stored weight has this name';
  const { shape } = weight.read();
  const shapes = `its shape is [${shape.join(', ')}], and the stored one's [${source.shape.join(', ')}]`;
  const axes = matching?.axes.get(weight);
  if (!axes) return String(source.shape) === String(shape) ? source.values : shapes;
  const values = rearranged(weight.read().dataSync() as Float32Array, shape, axes, source);
  return values ?? `its rows and columns cannot be matched by value: ${shapes}`;
}

export async function warmStart(
  settings: EstimatorSettings,
  dir: string,
  options: WarmStartOptions,
): Promise<WarmStartReport> {
  const { model, onWarning } = settings;
  const tf = await import('@tensorflow/tfjs');
  const names = model.weights.map(({ originalName }) => originalName);
  const read = await readWarmStart(dir, options.checkpoint, settings);
  const { stored = read, names: resampled = [] } = rebinned(read, encodingOf(settings), names) ?? {};
  const matching = await matchingFor(settings, stored, options);
  const sources = new Map(stored.weights.map((weight) => [weight.name, weight]));
  const loads: [LayerVariable, Float32Array][] = [];
  const skipped: { name: string; reason: string }[] = [];
  for (const weight of model.weights) {
    const name = weight.originalName;
    const values = valuesFor(weight, sources.get(name), matching);
    if (typeof values !== 'string') loads.push([weight, values]);
    else {
      skipped.push({ name, reason: values });
      if (sources.has(name) && matching?.axes.has(weight))
        matching.unmatched.push({ name: `weight "${name}"`, reason: values });
    }
  }
  if (loads.length === 0) {
    throw new Error(
      `No weight in ${dir} has the name and shape of one in the model: it holds ${[...sources.keys()].slice(0, 4).join(', ')}, ` +
        `and the model ${names.slice(0, 4).join(', ')}. Give the layers that should match the same \`name\`.`,
    );
  }
  // Warn before changing any weight, because a listener may throw to turn the warning into an error.
  if (matching?.unmatched.length) onWarning({ kind: 'warmStart', message: warningOf(dir, matching) });
  for (const [weight, values] of loads) tf.tidy(() => void weight.write(tf.tensor(values, weight.read().shape)));
  settings.threshold = undefined;

  const loaded = loads.map(([{ originalName }]) => originalName);
  const report = { loaded, skipped, unused: [...sources.keys()].filter((name) => !names.includes(name)) };
  if (!matching && resampled.length === 0) return report;
  const { axes, added = [], dropped = [], unmatched = [] } = matching ?? {};
  const weights = loaded.filter((name, index) => resampled.includes(name) || axes?.has(loads[index][0]));
  return { ...report, byValue: { weights, added, dropped, unmatched } };
}

function warningOf(dir: string, { unmatched }: WeightMatching): string {
  const shown = unmatched.slice(0, MAX_SHOWN).map(({ name, reason }) => `${name} (${reason})`);
  const more = unmatched.length > MAX_SHOWN ? `; and ${unmatched.length - MAX_SHOWN} more` : '';
  return (
    `The warm start from ${dir} could not match ${shown.join('; ')}${more}. The model may predict badly until it is trained. ` +
    'To keep all that was learnt, build the model for the stored encoder, or for the result of its extend().'
  );
}
