import { requireColumns } from '../../../shards/core/columns.ts';
import { fitLabel } from '../../../shards/features/tabular/fit-label.ts';
import type { Warn } from '../../../shards/features/warnings.ts';
import { CheckpointStore } from '../../checkpoint/store.ts';
import { fitEncoder, holdOut, withFoldColumn } from '../../estimator/auto/rows.ts';
import { type EnsembleSettings, ensembleFor, heldOutShare } from '../../estimator/auto/rules.ts';
import { type EncoderRecord, trainedEncoder } from '../../estimator/encoder-record.ts';
import type { Folds } from '../../estimator/settings.ts';
import type { Cluster, TabularEncoder, XShards } from '../../index.ts';
import { counted, withCommas } from '../../wording/numbers.ts';
import { atJobKey, JobError } from '../job/error.ts';
import type { OutputFlags } from '../output.ts';
import type { RunFolderFlags } from '../run-folder.ts';
import { type Like, readTable, withLabels } from '../tables.ts';
import { dropWarning } from '../warnings.ts';
import type { CompleteJob } from './job.ts';

export interface JobRows {
  readonly all: XShards;
  /** The job's `data`, with what a later resume needs to read the same rows. */
  readonly reading: CompleteJob['data'];
  /** The encoder record of the run that is resumed. */
  readonly record?: EncoderRecord;
  /** Present when the job names a file to validate on. */
  readValidation?(like: Like): Promise<XShards>;
}

export interface TrainingData {
  readonly train: XShards;
  /** With `folds`, the same rows as `train`. */
  readonly validation?: XShards;
  readonly folds?: Folds;
  /** Present for the default model. */
  readonly ensemble?: EnsembleSettings;
  readonly encoder: TabularEncoder;
  /** The encoder fitted on the current data. A resumed run may keep its original one as `encoder`. */
  readonly fitted: TabularEncoder;
  /** Includes the `validationSplit` that was used. */
  readonly reading: CompleteJob['data'];
}

/** With fewer rows than this, a label whose values nearly all differ may be intended. */
const ROWS_TO_SUSPECT_AN_ID = 20;

/** Reads the rows that have a label. */
export async function readRows(
  job: CompleteJob,
  cluster: Cluster,
  flags: OutputFlags & RunFolderFlags,
): Promise<JobRows> {
  const { features } = job;
  const checkpoint = flags.resume ? await new CheckpointStore<EncoderRecord>(job.out).newest(dropWarning) : undefined;
  const isOfFirstRelease = checkpoint !== undefined && checkpoint.state.trainedEncoder === undefined;
  const reading = isOfFirstRelease ? { ...job.data, legacyMarkers: true } : job.data;
  const read = async (
    paths: string | readonly string[],
    options: JobRows['reading'],
    like?: Like,
  ): Promise<XShards> => {
    const table = await readTable(paths, options, cluster, flags, like);
    for (const key of ['labelCol', 'featureCols', 'excludeCols', 'categoricalCols'] as const) {
      atJobKey(['features', key], () => requireColumns(table.schema, [features[key] ?? []].flat(), 'fit'));
    }
    return withLabels(table, features.labelCol);
  };
  const { validation } = reading;
  return {
    all: await read(reading.train, reading),
    reading,
    record: checkpoint?.state,
    // `where` selects the training folders, so it must not filter the validation data.
    readValidation:
      validation === undefined ? undefined : (like) => read(validation, { ...reading, where: undefined }, like),
  };
}

/** The rows that a run's scores come from. */
export function describeScoredRows({ folds, validation }: TrainingData, rows: number): string {
  if (folds) return `${counted(rows, 'row')}, each by the fold that held it out`;
  return counted(rows, validation ? 'validation row' : 'training row');
}

/** Holds out validation rows or assigns folds, and fits the encoder. */
export async function prepareData(job: CompleteJob, given: JobRows, onWarning: Warn): Promise<TrainingData> {
  const { features, seed } = job;
  const { labelCol } = features;
  const { all, record, readValidation } = given;
  const rows = await all.count();
  const label = await fitLabel(all, labelCol, features.task);
  const classes = label.task === 'classification' ? label.classes.length : 0;
  if (features.task === undefined && rows >= ROWS_TO_SUSPECT_AN_ID && classes > rows / 2) {
    throw new JobError(
      ['features', 'labelCol'],
      `"${labelCol}" is text with ${withCommas(classes)} different values in ${withCommas(rows)} rows, too many for classes. ` +
        `If it should hold numbers, --dtype ${labelCol}=float64 finds what does not. If they are classes, give --task classification.`,
    );
  }

  const share = readValidation ? 0 : (given.reading.validationSplit ?? heldOutShare(rows, job.ensemble?.folds));
  const [train, heldOut] = share > 0 ? await holdOut(all, share, label, seed) : [all];
  if (heldOut && ((await train.count()) === 0 || (await heldOut.count()) === 0)) {
    throw new JobError(
      ['data', 'validationSplit'],
      `${share} of ${counted(rows, 'row')} cannot be held out. Give more rows, or --validation-split 0.`,
    );
  }

  const { sampleWeightCol } = job.training ?? {};
  const fitted = await fitEncoder({ train, all, label, sampleWeightCol }, { ...features, onWarning });
  // The model is built for the run's original encoder. If that does not suit the data, `fit` reports the error.
  const encoder = (record && trainedEncoder(record, fitted)) ?? fitted;
  const validation = heldOut ?? (await readValidation?.(encoder));
  const reading = share > 0 ? { ...given.reading, validationSplit: share } : given.reading;
  const defaults = ensembleFor(await train.count(), encoder.featureCols.length, validation !== undefined);
  const ensemble = job.ensemble && { ...defaults, ...job.ensemble };
  const data = { train, validation, ensemble, encoder, fitted, reading };
  if (validation || !ensemble || ensemble.folds === 1) return data;
  const dealt = await withFoldColumn(train, ensemble.folds, seed);
  return { ...data, train: dealt.rows, validation: dealt.rows, folds: dealt.folds };
}
