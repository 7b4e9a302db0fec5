import { z } from 'zod';
import { checkOptions } from '../../src/options/check.ts';
import type { XShards } from '../xshards.ts';
import { schemaOf } from './columns/require.ts';
import { extendSteps } from './extend/pipeline.ts';
import { HashedCross } from './hashed-cross.ts';
import { ImagePreprocessor } from './image-preprocessor.ts';
import { Imputer } from './imputer.ts';
import { OneHotEncoder } from './one-hot-encoder.ts';
import { type PipelineState, routeTo, stepsOfEncoder } from './pipeline/encoding.ts';
import { unknownStep } from './pipeline/stages.ts';
import { MinMaxScaler, StandardScaler } from './scalers.ts';
import { parseStored, readStored } from './stored.ts';
import { StringIndexer } from './string-indexer.ts';
import { extendOptions, TabularEncoder } from './tabular-encoder.ts';
import { Tokenizer } from './tokenizer.ts';
import { Transformer } from './transformer.ts';
import { vocabularyLimits } from './vocabularies.ts';
import type { WarningOptions } from './warnings.ts';

export type PipelineStep =
  | HashedCross
  | ImagePreprocessor
  | Imputer
  | MinMaxScaler
  | OneHotEncoder
  | StandardScaler
  | StringIndexer
  | TabularEncoder
  | Tokenizer;

const KIND = 'Pipeline';

const CLASSES = new Map(
  Object.entries({
    HashedCross,
    ImagePreprocessor,
    Imputer,
    MinMaxScaler,
    OneHotEncoder,
    StandardScaler,
    StringIndexer,
    TabularEncoder,
    Tokenizer,
  }),
);

const storedSteps = z.object({ steps: z.array(z.looseObject({ format: z.string() })).min(1) });

/**
 * Fitted transformers that run one after another. As an estimator's `encoder` it is saved with the model, which then
 * takes raw columns.
 */
export class Pipeline extends Transformer<PipelineState> {
  readonly #steps: readonly PipelineStep[];

  /** Each step must have been fitted on the output of the steps before it. A `TabularEncoder` must come last. */
  constructor(steps: readonly (PipelineStep | Pipeline)[]) {
    const checked = checkSteps(steps);
    super(KIND, { steps: checked.map((step) => step.toJSON() as PipelineState['steps'][number]) });
    this.#steps = checked;
  }

  static fromJSON(json: unknown): Pipeline {
    return fromStored(parseStored(KIND, storedSteps, json));
  }

  static async load(path: string): Promise<Pipeline> {
    return fromStored(await readStored(KIND, storedSteps, path));
  }

  get steps(): PipelineStep[] {
    return [...this.#steps];
  }

  /** The last step, if it is a `TabularEncoder`. @internal */
  get tabular(): TabularEncoder | undefined {
    return this.#steps.find((step) => step instanceof TabularEncoder);
  }

  /**
   * Returns a pipeline with the same fitted state, plus the categories, words and classes that are new in `data`.
   * `minCount` and `maxSize` limit each indexer, one-hot encoder and tokenizer, and `maxCategories` a `TabularEncoder`.
   */
  async extend(
    data: XShards,
    options?: {
      readonly minCount?: number;
      readonly maxSize?: number;
      readonly maxCategories?: number;
    } & WarningOptions,
  ): Promise<Pipeline> {
    schemaOf(data, 'Pipeline.extend');
    const checked = checkOptions('Pipeline.extend', extendOptions.extend(vocabularyLimits), options);
    return new Pipeline(await extendSteps(this.#steps, data, checked));
  }

  /** Applies every step. An estimator that has this pipeline applies it itself, so give that estimator raw data. */
  async transform(data: XShards): Promise<XShards> {
    schemaOf(data, 'Pipeline.transform');
    return applyAll(this.#steps, data);
  }

  /** Applies only the steps needed for `columns`, and never a `TabularEncoder`. May return `data` itself. @internal */
  transformFor(data: XShards, columns: readonly string[]): Promise<XShards> {
    const { steps } = routeTo(
      stepsOfEncoder(this.state).steps,
      columns.map((column) => ({ column })),
    );
    return applyAll(
      steps.flatMap((state, index) => (state ? [(this.#steps[index] as Transformer<object>).withState(state)] : [])),
      data,
    );
  }
}

/** Restores a `TabularEncoder` or a `Pipeline` from its `toJSON`. */
export function encoderFromJSON(json: unknown): TabularEncoder | Pipeline {
  return Object(json).format === `shardfit.${KIND}` ? Pipeline.fromJSON(json) : TabularEncoder.fromJSON(json);
}

async function applyAll(steps: readonly Transformer<object>[], data: XShards): Promise<XShards> {
  let current = data;
  for (const step of steps) {
    const before = current;
    current = await step.transform(before).finally(() => before !== data && before.uncache());
  }
  return current;
}

function fromStored({ steps }: z.infer<typeof storedSteps>): Pipeline {
  return new Pipeline(
    steps.map((step) => {
      const found = CLASSES.get(step.format.replace(/^shardfit\./, ''));
      if (!found) throw unknownStep(step.format);
      return found.fromJSON(step);
    }),
  );
}

function checkSteps(given: readonly (PipelineStep | Pipeline)[]): PipelineStep[] {
  if (!Array.isArray(given) || given.length === 0) {
    throw new TypeError('Pipeline takes a list of fitted transformers, as in new Pipeline([indexer, tokenizer]).');
  }
  const steps = given.flatMap((step: unknown, index): PipelineStep[] => {
    if (step instanceof Pipeline) return step.steps;
    if ([...CLASSES.values()].some((kind) => step instanceof kind)) return [step as PipelineStep];
    const problem =
      step instanceof Promise
        ? 'is a promise. Await it first'
        : step instanceof Transformer
          ? 'changes which rows there are. Apply it to the training data instead'
          : `is not a fitted transformer. Pass the result of fit() from one of ${[...CLASSES.keys()].join(', ')}`;
    throw new TypeError(`Pipeline: step ${index + 1} ${problem}.`);
  });
  if (steps.slice(0, -1).some((step) => step instanceof TabularEncoder)) {
    throw new TypeError("Pipeline: a TabularEncoder makes the model's inputs, so it must be the last step.");
  }
  return steps;
}
