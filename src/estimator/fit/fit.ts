/** Sets up one call of `fit`, validates what it can before the first step, and releases everything afterwards. */

import { partitionsOf } from '../../../shards/core/placement.ts';
import type { XShards } from '../../../shards/xshards.ts';
import { EveryEpoch } from '../../../triggers/index.ts';
import { closestName } from '../../options/closest-name.ts';
import type { FitEvent, StartEvent } from '../../summary/events.ts';
import { executorsForFit } from '../../training/executor-choice.ts';
import type { TrainingSetup } from '../../training/protocol.ts';
import { Supervisor } from '../../training/supervisor.ts';
import { adoptEncoder, adoptSeed, resumeFrom, storeFor, trainingStateOf } from '../checkpoints.ts';
import { fittedColumns } from '../encoding.ts';
import type { FitOptions } from '../options.ts';
import { Scorer } from '../scorer.ts';
import type { EstimatorSettings } from '../settings.ts';
import type { EstimatorState } from '../state.ts';
import { warnOfFloat32, warnOfMissingClasses } from '../warnings.ts';
import { warnOfDriftedStatistics } from './batch-statistics.ts';
import { Cleanup } from './cleanup.ts';
import { beginCall, outlookOf } from './ending.ts';
import { FitLoop, type History } from './loop.ts';
import { observersFor } from './observers.ts';
import { prepareTraining, refuseConflicts, startingWeights, withOnlyExtras } from './setup.ts';
import { StepRecorder } from './step-recorder.ts';

export function runFit(
  settings: EstimatorSettings,
  state: EstimatorState,
  data: XShards,
  options: FitOptions,
): Promise<History> {
  refuseConflicts('fit', options);
  if (options.traceSteps?.length && !settings.summaryDir) {
    throw new TypeError('fit: "traceSteps" needs a folder. Pass `modelDir` or `summaryDir` to Estimator.fromModel.');
  }
  options.signal?.throwIfAborted();
  return Cleanup.after((cleanup) => fit(settings, state, data, options, cleanup));
}

async function fit(
  settings: EstimatorSettings,
  state: EstimatorState,
  data: XShards,
  options: FitOptions,
  cleanup: Cleanup,
): Promise<History> {
  const { actions = [], validationSplit, validationBatchSize, onWarning = settings.onWarning } = options;
  const callStart = performance.now();
  for (const action of actions) cleanup.add(() => action.release?.());
  const usesCheckpoints = settings.modelDir || options.checkpointTrigger || options.resume;
  const store = usesCheckpoints ? storeFor(settings, options.resume ? 'resume' : 'checkpointTrigger') : undefined;
  if (store) cleanup.add(await store.lock());
  const onDamaged = (message: string): void => onWarning({ kind: 'checkpoint', message });
  const checkpoint = options.resume ? await store?.newest(onDamaged) : undefined;
  // The seed determines the split and the batches, so it has to be known first.
  if (checkpoint) adoptSeed(checkpoint, settings);
  if (checkpoint) await adoptEncoder(checkpoint, settings, onWarning);

  let [trainData, validationData] = [data, options.validationData];
  if (validationSplit) {
    const shares = [1 - validationSplit, validationSplit];
    [trainData, validationData] = await data.randomSplit(shares, { seed: settings.seed });
    for (const part of [trainData, validationData]) cleanup.add(() => part.uncache());
  }
  const resumed = checkpoint && trainingStateOf(checkpoint);
  const prepared = await prepareTraining(settings, trainData, options, { resumed });
  const { feed, setup } = prepared;
  cleanup.add(() => feed.release());
  const { featureCols = settings.columns.featureCols, labelCols = settings.columns.labelCols } = options;
  const scoring = { featureCols, labelCols, metrics: options.metrics, batchSize: validationBatchSize, onWarning };
  const scorer = validationData && (await Scorer.open(settings, 'evaluate', validationData, scoring));
  if (scorer) cleanup.add(() => scorer.close());
  const higherIsBetter = scorer?.higherIsBetter ?? {};
  refuseMissingScores(settings, options, Object.keys(higherIsBetter));
  settings.columns = fittedColumns(settings, data, options);
  warnOfMissingClasses(settings, 'training', feed.census, onWarning);
  if (scorer) warnOfMissingClasses(settings, 'validation', scorer.census, onWarning, feed.census);

  const { signature } = setup.program;
  const before = checkpoint
    ? resumeFrom(checkpoint, settings, state, signature, feed.sizes)
    : await startingWeights(settings, state, setup);
  if (checkpoint) await warnOfDriftedStatistics(settings, state.training, onWarning);
  state.training.holdsFrozenStatistics = true;
  state.training.batchStatistics = setup.batchStatistics?.scope;
  const claimed = actions.flatMap(({ extras = [] }) => extras);
  const weights = withOnlyExtras(before, claimed);
  state.copies = Object.fromEntries(Object.entries(state.copies).filter(([name]) => claimed.includes(name)));
  // An earlier run's checkpoints may have higher steps, and would be mistaken for this run's newest.
  const movedTo = checkpoint || state.ownsModelDir ? undefined : await store?.setAside();
  if (store) state.ownsModelDir = true;
  const recorder = new StepRecorder(state.training, prepared, higherIsBetter, callStart);
  const endTriggers = beginCall(state.training, options, checkpoint !== undefined);

  const observers = await observersFor(settings, state, data, options);
  for (const observer of observers) cleanup.add(() => observer.close?.());
  const emit = (event: FitEvent): void => {
    for (const observer of observers) observer.onEvent(event);
  };
  const { driver } = data.lineage;
  const executors = executorsForFit(driver, setup);
  emit({
    ...startEvent(settings, setup, recorder),
    ...outlookOf(endTriggers, recorder, options),
    executors: executors.map(({ id, host, pid }) => ({ id, host, pid })),
  });
  if (checkpoint) emit({ kind: 'note', message: `Resuming from the checkpoint of step ${checkpoint.iteration}.` });
  if (movedTo) emit({ kind: 'note', message: `The checkpoints of an earlier run are now in ${movedTo}.` });
  const imbalance = describeImbalance(feed.sizes, executors.length);
  if (imbalance) emit({ kind: 'note', message: imbalance });
  cleanup.add(driver.onMembership(emit));
  const supervisor = new Supervisor(driver, feed, setup, weights, {
    onOpen(descriptions) {
      state.executors = descriptions;
      warnOfFloat32(settings, descriptions, onWarning);
      state.training.batchStatistics = descriptions[0].batchStatistics?.scope;
    },
    onRecovery({ replayed, seconds }) {
      const { iteration } = state.training;
      emit({ kind: 'recovery', from: iteration - replayed, iteration, seconds });
    },
  });
  cleanup.add(() => supervisor.close());

  const everyEpoch = new EveryEpoch();
  return new FitLoop({
    settings,
    state,
    options,
    setup,
    recorder,
    supervisor,
    emit,
    endTriggers,
    resumed: checkpoint !== undefined,
    validation: scorer && { scorer, when: options.validationTrigger ?? everyEpoch },
    checkpoints: store && { store, when: options.checkpointTrigger ?? everyEpoch },
  }).run();
}

/** Only advises: batches depend on the partitioning, so repartitioning here would change the result. */
function describeImbalance(sizes: readonly number[], executors: number): string | undefined {
  const shares = Array.from({ length: executors }, (_, rank) =>
    partitionsOf(rank, executors, sizes.length).reduce((rows, partition) => rows + sizes[partition], 0),
  );
  const largest = Math.max(...shares) / shares.reduce((total, rows) => total + rows);
  if (largest * executors < 1.5) return undefined;
  return (
    `One of ${executors} executors holds ${Math.round(100 * largest)}% of the rows, and the others wait for it. ` +
    `data.repartition(${executors * Math.ceil(sizes.length / executors)}) evens that out.`
  );
}

/** A trigger that waits for a score which never comes would never fire. */
function refuseMissingScores({ optimizer }: EstimatorSettings, options: FitOptions, known: readonly string[]): void {
  const { endTrigger, validationTrigger, checkpointTrigger, actions = [], bestBy } = options;
  const triggers = [endTrigger, validationTrigger, checkpointTrigger, ...actions.map(({ when }) => when)];
  const readers: (readonly [string, readonly (string | undefined)[]])[] = [
    ...triggers.map((trigger) => [String(trigger), trigger?.scores ?? []] as const),
    ["The optimizer's schedule", optimizer.scores],
    ['"bestBy"', bestBy ? [bestBy] : []],
    ['"target"', options.target ? [options.target.metric] : []],
  ];
  for (const [reader, scores] of readers) {
    if (scores.length > 0 && known.length === 0) {
      throw new Error(
        `${reader} reads a validation score, but nothing is validated. Pass \`validationData\` or \`validationSplit\`.`,
      );
    }
    const missing = scores.find((score) => score !== undefined && !known.includes(score));
    if (missing === undefined) continue;
    const meant = closestName(missing.replace(/^val_/, ''), known);
    throw new Error(
      `${reader} reads the score "${missing}", but validation gives ${known.join(', ')}. ` +
        (meant ? `Did you mean "${meant}"?` : 'Add its metric to `metrics`.'),
    );
  }
}

function startEvent(
  settings: EstimatorSettings,
  setup: TrainingSetup,
  recorder: StepRecorder,
): Omit<StartEvent, 'executors'> {
  const { iteration, epoch } = recorder.training;
  const { name: optimizer, ...optimizerSettings } = setup.optimizer;
  const { batchSize, microBatches, aggregation, wire, clipNorm } = setup;
  const loss = settings.losses?.map((each) => (typeof each === 'string' ? each : each.name || 'custom')).join(', ');
  const all = { optimizer, ...optimizerSettings, loss, batchSize, microBatches, ...aggregation, wire, clipNorm };
  const plain = Object.entries({ ...all, seed: settings.seed, engine: setup.program.engine }).filter(
    (entry): entry is [string, string | number] => entry[1] !== undefined && typeof entry[1] !== 'object',
  );
  return {
    kind: 'start',
    iteration,
    epoch,
    rows: recorder.rows,
    stepsPerEpoch: recorder.stepsPerEpoch,
    hyperparameters: Object.fromEntries(plain),
  };
}
