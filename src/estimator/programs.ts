/** Compiles an estimator's model for one purpose, and builds the feed that supplies its inputs. */
import type { Warning } from '../../shards/features/warnings.ts';
import type { Feed, TensorRequirement } from '../../shards/feed/contract.ts';
import { prepareFeed } from '../../shards/feed/prepare.ts';
import { inputWidths } from '../../shards/feed/widths.ts';
import type { XShards } from '../../shards/xshards.ts';
import { driverOf } from '../cluster/base-cluster.ts';
import type { Compiled } from '../compiler/compile.ts';
import type { Signature } from '../plan/signature.ts';
import { refuseOversizedModel } from '../training/memory-limit.ts';
import type { WeightState } from '../training/protocol.ts';
import type { Weights } from '../training/scoring.ts';
import { encodingOf, modelColumns, withRawGroups } from './encoding.ts';
import type { BatchOptions, DataOptions } from './options.ts';
import type { EstimatorSettings } from './settings.ts';
import { warnOfUnseen } from './warnings.ts';

export type Purpose = 'fit' | 'evaluate' | 'predict';

export interface ProgramRequest extends Pick<BatchOptions, keyof DataOptions | 'sampleWeightCol' | 'classWeight'> {
  readonly groupCols?: readonly string[];
}

const warned = new WeakMap<EstimatorSettings, Set<string>>();

/** Runs the pipeline, compiles the model, and lays the rows out for it. The caller releases the feed. */
export async function prepare(
  settings: EstimatorSettings,
  purpose: Purpose,
  raw: XShards,
  request: ProgramRequest,
): Promise<{ compiled: Compiled; feed: Feed }> {
  const encoding = encodingOf(settings, request);
  const { sampleWeightCol = [], groupCols: rawGroups = [], onWarning = settings.onWarning } = request;
  const wanted = [modelColumns(encoding, purpose !== 'predict'), sampleWeightCol, rawGroups].flat();
  const piped = (await settings.pipeline?.transformFor(raw, wanted)) ?? raw;
  const { data, groupCols } = await withRawGroups(raw, piped, encoding, rawGroups);
  try {
    const resolved = { ...request, featureCols: encoding.featureCols, groupCols };
    const compiled = await compileFor(settings, purpose, data, resolved);
    refuseOversizedModel(compiled.program.signature, purpose === 'fit');
    const feed = await feedFor(settings, compiled, data, resolved);
    await warnOfUnseen(settings, data, feed, onWarning);
    if (purpose === 'fit' || !settings.inputShapes) {
      settings.inputShapes = compiled.program.signature.inputs.map(({ shape }) => [...shape]);
    }
    return { compiled, feed };
  } finally {
    for (const temporary of new Set([data, piped])) if (temporary !== raw) await temporary.uncache();
  }
}

/** Trainability is read from the layers at each call. Without `data`, the model's inputs must have known shapes. */
export async function compileFor(
  settings: EstimatorSettings,
  purpose: Purpose,
  data?: XShards,
  request: ProgramRequest = {},
): Promise<Compiled> {
  const { model, losses, lossWeights, fromLogits, engine, backend, module, optimizer } = settings;
  if (purpose !== 'predict' && !losses) {
    throw new Error(
      `${purpose} needs a loss. Pass \`loss\` to Estimator.fromModel, or to Estimator.load, since a function is not saved.`,
    );
  }
  const { compile } = await import('../compiler/compile.ts');
  const isTraining = purpose === 'fit';
  const compiled = await compile({
    model,
    mode: isTraining ? 'train' : 'forward',
    ...(purpose !== 'predict' && { losses: losses && [...losses], lossWeights: lossWeights && [...lossWeights] }),
    fromLogits,
    engine,
    module,
    frozen: isTraining ? optimizer.frozen(model.weights.map(({ originalName }) => originalName)) : undefined,
    weightedRows: request.sampleWeightCol !== undefined || request.classWeight !== undefined,
    masksPadding: true,
    folds: settings.members && (settings.members.folds?.count ?? 1),
    inputShapes: data && inferInputShapes(settings, data, request),
  });
  if (compiled.fallbackReason && backend !== 'auto') {
    throw new TypeError(
      `backend: '${backend}' needs a compiled model, and this one cannot be compiled: ${compiled.fallbackReason}. ` +
        'Leave `backend` out to run it on eager tfjs.',
    );
  }
  if (compiled.fallbackReason) {
    warnOnce(settings, request, {
      kind: 'engine',
      message: `using the slower tfjs engine: ${compiled.fallbackReason}`,
    });
  }
  for (const message of compiled.paddingWarnings) warnOnce(settings, request, { kind: 'padding', message });
  return compiled;
}

/** Emits each distinct warning about the model once for each estimator. */
export function warnOnce(
  settings: EstimatorSettings,
  { onWarning = settings.onWarning }: ProgramRequest,
  warning: Warning,
): void {
  const seen = warned.get(settings) ?? new Set();
  if (!seen.has(warning.message)) onWarning(warning);
  warned.set(settings, seen.add(warning.message));
}

/** An input of unspecified length, such as a sequence, takes its length from the data. */
function inferInputShapes(
  { model, encoder, columns }: EstimatorSettings,
  data: XShards,
  request: ProgramRequest,
): (number[] | undefined)[] | undefined {
  const shapes = model.inputs.map(({ shape }) => shape.slice(1));
  if (shapes.every((shape) => !shape.includes(null))) return undefined;
  const featureCols = request.featureCols ?? columns.featureCols;
  const widths = inputWidths(data.lineage.schema, { inputs: model.inputs, encoder, featureCols });
  return shapes.map((shape, input) => {
    const free = widths[input] / shape.reduce<number>((product, length) => product * (length ?? 1), 1);
    if (Number.isInteger(free) && shape.filter((length) => length === null).length <= 1) {
      return shape.map((length) => length ?? free);
    }
    throw new RangeError(
      `Model input "${model.inputs[input].name}" has the shape ${JSON.stringify(shape)}, which cannot be inferred from ${widths[input]} values a row. ` +
        'Give the input a shape without null.',
    );
  });
}

async function feedFor(
  settings: EstimatorSettings,
  compiled: Compiled,
  data: XShards,
  request: ProgramRequest,
): Promise<Feed> {
  const { encoder, columns } = settings;
  const { cluster = settings.cluster, sampleWeightCol, classWeight, groupCols } = request;
  if (cluster && (await driverOf(cluster)) !== data.lineage.driver) {
    throw new Error('The data is on another cluster than the `cluster` option names. Read it with the same option.');
  }
  const { signature } = compiled.program;
  return prepareFeed(data, {
    inputs: signature.inputs.map((slot, input) => ({
      ...slot,
      ids: compiled.inputIds[input],
      roundedIds: compiled.roundedIds[input],
    })),
    labels: labelDemands(settings, signature),
    masks: signature.masks?.map(({ label, sources }) => ({ ...signature.labels[label], sources })),
    encoder,
    featureCols: request.featureCols ?? columns.featureCols,
    labelCols: signature.labels.length > 0 ? (request.labelCols ?? columns.labelCols) : undefined,
    sampleWeightCol,
    classWeight,
    groupCols,
    foldCol: settings.members?.folds?.column,
  });
}

/** The constraints on each label, so that values which a loss would silently misread fail before the first step. */
function labelDemands({ losses = [] }: EstimatorSettings, { labels, outputs }: Signature): TensorRequirement[] {
  return labels.slice(0, outputs.length).map((slot, output) => {
    const classes = outputs[output].shape.at(-1) ?? 1;
    const loss = losses[output];
    if (slot.dtype === 'int32') return { ...slot, ids: { count: classes, owner: outputs[output].name } };
    const isProbability = typeof loss === 'string' && /crossentropy/i.test(loss);
    const isCategorical = typeof loss === 'function' || /categorical|crossentropy|kullback/i.test(loss);
    return {
      ...slot,
      range: isProbability ? [0, 1] : undefined,
      oneHot: isCategorical && classes > 1,
      exclusive: loss === 'categoricalCrossentropy',
    };
  });
}

/** A copy of the model's current weights, in the signature's order and without optimizer state. */
export async function weightsOfModel({ model }: EstimatorSettings, signature: Signature): Promise<WeightState[]> {
  const { copyValues } = await import('../model/weights.ts');
  return copyValues(model, signature).map((values, index) => {
    const { name, shape } = signature.weights[index];
    return { name, shape, values, optimizerState: [], extras: {} };
  });
}

/** Also clears the threshold, which is only valid for the weights that it was found with. */
export async function loadIntoModel(
  settings: Pick<EstimatorSettings, 'model' | 'threshold'>,
  signature: Signature,
  weights: Weights,
): Promise<void> {
  const { assignCopy, differingVariables } = await import('../model/weights.ts');
  for (const [variable, values] of differingVariables(settings.model, signature, weights)) assignCopy(variable, values);
  settings.threshold = undefined;
}
