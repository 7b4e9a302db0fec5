/** Reads a search space from a file, and applies a trial's parameters to the base job. */
import { z } from 'zod';
import { isChoices, type SearchSpace, spaceSchema } from '../../estimator/choosing/tune/space.ts';
import { messageOf } from '../failure.ts';
import { DEFAULT_OPTIMIZER, hiddenLayers } from '../training/defaults.ts';
import { completeJob, validateJob } from '../training/job.ts';
import { JobError } from './error.ts';
import { readYamlFile } from './file.ts';
import { checkJob, type Job, parseKeys } from './format.ts';
import { withOption } from './part.ts';
import type { JobFlags } from './sources.ts';

type Params = Readonly<Record<string, unknown>>;

/** The job that the trials vary. */
export interface Base {
  readonly job: Job;
  /** If the space varies one of these two, the other keeps its flag's value. */
  readonly flags: Pick<JobFlags, 'hidden' | 'dropout'>;
}

/** These decide which rows are scored and how, or have no bearing on a model. */
const FIXED_KEYS = [
  ...['data', 'seed', 'metrics', 'features.labelCol', 'features.task', 'ensemble.folds', 'training.bestBy'],
  ...['out', 'cluster', 'version'],
];

const shorthandSchema = z.object({
  hidden: z.array(z.number()).optional(),
  dropout: z.number().optional(),
  learningRate: z.number().optional(),
});

/** Validates the job with every choice, so that a mistake is found before any training. */
export async function readSpace(path: string, base: Base): Promise<SearchSpace> {
  const check = (value: unknown): SearchSpace => {
    const space = parseKeys(spaceSchema, value);
    const choices = Object.entries(space).map(([name, values]) => [name, sampleValuesOf(values)] as const);
    const params: Record<string, unknown> = {};
    // `hidden` is applied first, since `dropout` may need it.
    for (const [name, values] of choices.sort(([a], [b]) => Number(b === 'hidden') - Number(a === 'hidden'))) {
      refuseFixed(name, base.job);
      for (const choice of values) {
        params[name] = choice;
        try {
          validateJob(completeJob(jobWith(base, params)));
        } catch (cause) {
          throw new JobError([name], `with ${describeParams({ [name]: choice })}: ${messageOf(cause)}`, { cause });
        }
      }
    }
    return space;
  };
  const form = 'keys of a job with their choices, such as "ensemble.dropout: [0, 0.1, 0.3]"';
  return (await readYamlFile(path, { noun: 'space', form, check })).value;
}

export function jobWith({ job: given, flags }: Base, params: Params): Job {
  const { hidden, dropout, learningRate } = parseKeys(shorthandSchema, params);
  let job = given;
  if (hidden !== undefined || dropout !== undefined) {
    if (job.model !== undefined && (hidden ?? flags.hidden ?? flags.dropout) === undefined) {
      throw new Error(`it would replace the job's model. Give "hidden" as well.`);
    }
    job = { ...job, model: hiddenLayers(hidden ?? flags.hidden, dropout ?? flags.dropout) };
  }
  if (learningRate !== undefined) {
    job = { ...job, optimizer: withOption(job.optimizer ?? DEFAULT_OPTIMIZER, { learningRate }) };
  }
  const keys = Object.entries(params).filter(([name]) => !Object.hasOwn(shorthandSchema.shape, name));
  return checkJob(keys.reduce<unknown>((made, [name, value]) => withValueAt(made, name.split('.'), value), job));
}

export function describeParams(params: Params): string {
  const shown = (value: unknown): string =>
    JSON.stringify(typeof value === 'number' && !Number.isInteger(value) ? Number(value.toPrecision(4)) : value);
  return Object.entries(params)
    .map(([name, value]) => `${name} ${shown(value)}`)
    .join(', ');
}

/** The values to validate: all of a list, or a range's ends and, unless it is of integers, a fraction between. */
function sampleValuesOf(values: SearchSpace[string]): readonly unknown[] {
  if (isChoices(values)) return values;
  const { min, max, integer } = values;
  return integer ? [min, max] : [min, max, min + (max - min) / Math.E];
}

function refuseFixed(name: string, { training }: Job): void {
  const fixed = FIXED_KEYS.find((key) => `${name}.`.startsWith(`${key}.`) || key.startsWith(`${name}.`));
  if (fixed !== undefined) {
    throw new JobError([name], `"${fixed}" must be the same in all trials, or their scores could not be compared.`);
  }
  if (name === 'loss' && (training?.bestBy ?? 'loss') === 'loss') {
    throw new JobError([name], 'losses of different kinds cannot be compared. Name a metric with --best-by.');
  }
}

function withValueAt(within: unknown, [key, ...rest]: readonly string[], value: unknown): unknown {
  if (key === undefined) return value;
  if (Array.isArray(within)) {
    if (!/^\d+$/.test(key) || Number(key) >= within.length) {
      throw new Error(`"${key}" is not an index into a list of ${within.length}. Indices start at 0.`);
    }
    return within.with(Number(key), withValueAt(within[Number(key)], rest, value));
  }
  // A name that stands alone, as in "optimizer: AdamW", has no options yet.
  const section: Params = typeof within === 'object' ? { ...within } : {};
  return { ...section, [key]: withValueAt(section[key], rest, value) };
}
