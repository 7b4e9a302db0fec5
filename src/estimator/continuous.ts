/** Scores the checkpoints that another process writes. */

import { setTimeout as sleep } from 'node:timers/promises';
import type { Warn } from '../../shards/features/warnings.ts';
import type { XShards } from '../../shards/xshards.ts';
import type { Checkpoint, CheckpointStore } from '../checkpoint/store.ts';
import { join, readIfPresent } from '../storage/index.ts';
import type { Scores } from '../summary/events.ts';
import { adoptEncoder, storeFor, trainingStateOf, weightsFrom } from './checkpoints.ts';
import { fittedColumns } from './encoding.ts';
import { readModelFolder } from './model-folder.ts';
import type { EvaluateOptions } from './options.ts';
import { loadIntoModel } from './programs.ts';
import { saveEstimator } from './saved-model.ts';
import { Scorer } from './scorer.ts';
import type { EstimatorSettings } from './settings.ts';
import { isBetter } from './state.ts';

export interface ContinuousOptions extends Omit<EvaluateOptions, 'checkpoint'> {
  /** Where the best model so far is saved. Default: `best` in `modelDir`. */
  readonly bestDir?: string;
  /** Default: the first metric, else `loss`. */
  readonly bestBy?: string;
  /** Ends the iteration after this long without a new checkpoint. Default 3600. */
  readonly timeoutSeconds?: number;
  /** Ends the iteration. */
  readonly signal?: AbortSignal;
}

export interface CheckpointScores {
  readonly iteration: number;
  readonly scores: Scores;
  /** Whether this checkpoint is now the model in `bestDir`. */
  readonly best: boolean;
}

// A fit and its evaluator often share a network file system, where file events do not work.
const POLL_MS = 200;
const RECORD_FILE = 'best.json';
const RECORD_VERSION = 1;

export async function* evaluateContinuously(
  settings: EstimatorSettings,
  data: XShards,
  options: ContinuousOptions,
): AsyncGenerator<CheckpointScores> {
  const store = storeFor(settings, 'evaluateContinuously');
  const { bestDir = join(settings.modelDir as string, 'best') } = options;
  const { onWarning = settings.onWarning } = options;
  let scorer = await Scorer.open(settings, 'evaluate', data, options);
  try {
    const { higherIsBetter } = scorer;
    const { bestBy = Object.keys(higherIsBetter)[0] } = options;
    if (!(bestBy in higherIsBetter)) {
      throw new RangeError(`"bestBy" is "${bestBy}", but the scores are ${Object.keys(higherIsBetter).join(', ')}.`);
    }
    let toBeat = await readRecord(bestDir, bestBy);
    for await (const checkpoint of newCheckpoints(store, options, onWarning)) {
      const { iteration } = checkpoint;
      if (await adoptEncoder(checkpoint, settings, onWarning)) {
        const outdated = scorer;
        scorer = await Scorer.open(settings, 'evaluate', data, options);
        await outdated.close();
      }
      const { signature } = scorer;
      const weights = weightsFrom(checkpoint, settings, signature);
      const scores = await scorer.scores(weights);
      const value = scores[bestBy] as number;
      const best = isBetter(value, toBeat, higherIsBetter[bestBy]);
      if (best) {
        toBeat = value;
        await loadIntoModel(settings, signature, weights);
        const record = Buffer.from(JSON.stringify({ version: RECORD_VERSION, iteration, scores }));
        await saveEstimator({ ...settings, columns: fittedColumns(settings, data, options) }, bestDir, {
          [RECORD_FILE]: record,
        });
      }
      yield { iteration, scores, best };
    }
  } finally {
    await scorer.close();
  }
}

/** Yields checkpoints as they appear, oldest first, up to the fit's final one. */
async function* newCheckpoints(
  store: CheckpointStore,
  { timeoutSeconds = 3600, signal }: ContinuousOptions,
  warn: Warn,
): AsyncGenerator<Checkpoint> {
  const seen = new Set<number>();
  let idleSince = performance.now();
  while (!signal?.aborted) {
    const [step, following] = (await store.steps()).filter((each) => !seen.has(each)).sort((a, b) => a - b);
    if (step === undefined) {
      if (performance.now() - idleSince > timeoutSeconds * 1000) return;
      await sleep(POLL_MS);
      continue;
    }
    seen.add(step);
    // The fit may have deleted the checkpoint since it was listed.
    const checkpoint = await store
      .read(step)
      .catch((error: Error) => warn({ kind: 'checkpoint', message: `skipping step ${step}: ${error.message}` }));
    if (checkpoint) yield checkpoint;
    if (checkpoint && !trainingStateOf(checkpoint).unfinished && following === undefined) return;
    idleSince = performance.now();
  }
}

/** The score of the model in `bestDir`, so that a restarted evaluator does not replace it with a worse one. */
async function readRecord(bestDir: string, score: string): Promise<number | undefined> {
  const path = join(bestDir, RECORD_FILE);
  const verified = (await readModelFolder(bestDir))?.files;
  const record = verified ? verified.get(RECORD_FILE) : await readIfPresent(path);
  if (!record) return undefined;
  const { version, scores } = JSON.parse(record.toString());
  if (version > RECORD_VERSION)
    throw new Error(`${path} has the format version ${version}. Upgrade shardfit to read it.`);
  return scores[score] ?? undefined;
}
