/** Gathers what one call of `fit` needs, refusing what it can before the first step, and lets go of it afterwards. */

import { partitionsOf } from '../../../shards/core/placement.ts';
import type { XShards } from '../../../shards/xshards.ts';
import { EveryEpoch } from '../../../triggers/index.ts';
import { closestName } from '../../options/closest-name.ts';
import type { FitEvent, StartEvent } from '../../summary/events.ts';
import { executorsForFit } from '../../training/executor-choice.ts';
import { Supervisor } from '../../training/supervisor.ts';
import { adoptSeed, resumeFrom, standingOf } from '../checkpoints.ts';
import { fittedColumns } from '../columns.ts';
import { warnOfMissingClasses } from '../data-warnings.ts';
import { observersFor } from '../observers.ts';
import type { FitOptions } from '../options.ts';
import { warnOfFloat32 } from '../precision.ts';
import { adoptEncoder } from '../resumed-encoder.ts';
import { Scorer } from '../scorer.ts';
import type { EstimatorSettings } from '../settings.ts';
import type { EstimatorState } from '../state.ts';
import { warnOfDriftedStatistics } from './batch-statistics.ts';
import { Checkpointer } from './checkpointer.ts';
import { Cleanup } from './cleanup.ts';
import { beginCall, outlookOf } from './ending.ts';
import { FitLoop, type History } from './loop.ts';
import { keepingExtras, prepareTraining, refuseConflicts, startingWeights, type Training } from './setup.ts';
import { StepRecorder } from './step-recorder.ts';

export function runFit(
  settings: EstimatorSettings,
  memory: EstimatorState,
  data: XShards,
  options: FitOptions,
): Promise<History> {
  refuseConflicts('fit', options);
  if (options.traceSteps?.length && !settings.summaryDir) {
    throw new TypeError('fit: "traceSteps" needs a folder. Pass `modelDir` or `summaryDir` to Estimator.fromModel.');
  }
  options.signal?.throwIfAborted();
  return Cleanup.after((cleanup) => fit(settings, memory, data, options, cleanup));
}

async function fit(
  settings: EstimatorSettings,
  memory: EstimatorState,
  data: XShards,
  options: FitOptions,
  cleanup: Cleanup,
): Promise<History> {
  const { actions = [], validationSplit, validationBatchSize, onWarning = settings.onWarning } = options;
  const callStart = performance.now();
  for (const action of actions) cleanup.add(() => action.release?.());
  const checkpointer = await Checkpointer.open(settings, memory, options);
  if (checkpointer) cleanup.add(checkpointer.unlock);
  const checkpoint = options.resume ? await checkpointer?.newest(onWarning) : undefined;
  // The seed decides the split and the batches, so it has to be settled first.
  if (checkpoint) adoptSeed(checkpoint, settings);
  if (checkpoint) await adoptEncoder(checkpoint, settings, onWarning);

  let [trainData, validationData] = [data, options.validationData];
  if (validationSplit) {
    [trainData, validationData] = await data.randomSplit([1 - validationSplit, validationSplit], {
      seed: settings.seed,
    });
    for (const part of [trainData, validationData]) cleanup.add(() => part.uncache());
  }
  const training = await prepareTraining(settings, trainData, options, {
    resumed: checkpoint && standingOf(checkpoint),
  });
  const { feed, setup } = training;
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
    ? resumeFrom(checkpoint, settings, memory, signature, feed.sizes)
    : await startingWeights(settings, memory, setup);
  if (checkpoint) await warnOfDriftedStatistics(settings, memory.standing, onWarning);
  memory.standing.holdsFrozenStatistics = true;
  memory.standing.batchStatistics = setup.batchStatistics?.scope;
  const claimed = actions.flatMap(({ extras = [] }) => extras);
  const weights = keepingExtras(before, claimed);
  memory.copies = Object.fromEntries(Object.entries(memory.copies).filter(([name]) => claimed.includes(name)));
  const movedTo = await checkpointer?.claim(checkpoint !== undefined);
  const ledger = new StepRecorder(memory.standing, training, higherIsBetter, callStart);
  const endTriggers = beginCall(memory.standing, options, checkpoint !== undefined);

  const observers = await observersFor(settings, memory, data, options);
  for (const observer of observers) cleanup.add(() => observer.close?.());
  const emit = (event: FitEvent): void => {
    for (const observer of observers) observer.onEvent(event);
  };
  const { driver } = data.lineage;
  const trainers = executorsForFit(driver, setup);
  emit({
    ...startEvent(settings, training, ledger),
    ...outlookOf(endTriggers, ledger, options),
    executors: trainers.map(({ id, host, pid }) => ({ id, host, pid })),
  });
  if (checkpoint) emit({ kind: 'note', message: `Resuming from the checkpoint of step ${checkpoint.iteration}.` });
  if (movedTo) emit({ kind: 'note', message: `The checkpoints of an earlier run are now in ${movedTo}.` });
  const imbalance = describeImbalance(feed.sizes, trainers.length);
  if (imbalance) emit({ kind: 'note', message: imbalance });
  cleanup.add(driver.onMembership(emit));
  const session = new Supervisor(driver, feed, setup, weights, {
    onOpen(descriptions) {
      memory.executors = descriptions;
      warnOfFloat32(settings, descriptions, onWarning);
      memory.standing.batchStatistics = descriptions[0].batchStatistics?.scope;
    },
    onRecovery({ replayed, seconds }) {
      const { iteration } = memory.standing;
      emit({ kind: 'recovery', from: iteration - replayed, iteration, seconds });
    },
  });
  cleanup.add(() => session.close());

  const everyEpoch = new EveryEpoch();
  return new FitLoop({
    settings,
    memory,
    options,
    setup,
    ledger,
    session,
    emit,
    endTriggers,
    resumed: checkpoint !== undefined,
    validation: scorer && { scorer, when: options.validationTrigger ?? everyEpoch },
    checkpoints: checkpointer && { checkpointer, when: options.checkpointTrigger ?? everyEpoch },
  }).run();
}

/** Batches follow the partitions, so only the user can spread them differently without changing the result. */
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
        `${reader} reads a validation score, but nothing is validated. Pass validationData or validationSplit.`,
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
  { setup }: Training,
  ledger: StepRecorder,
): Omit<StartEvent, 'executors'> {
  const { iteration, epoch } = ledger.standing;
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
    rows: ledger.rows,
    stepsPerEpoch: ledger.stepsPerEpoch,
    hyperparameters: Object.fromEntries(plain),
  };
}
