import { z } from 'zod';
import { checkOptions } from '../../src/options/check.ts';
import { requireColumns } from '../core/columns.ts';
import type { Expectations } from '../readers/text/expected.ts';
import type { XShards } from '../xshards.ts';
import { valueOfKey } from './columns/key-values.ts';
import { describeType, typesOf } from './columns/kind.ts';
import { SCALARS } from './columns/kind-names.ts';
import { columnListSchema, requireKinds, requireUnused, schemaOf, schemaToFit } from './columns/require.ts';
import { applyStep } from './distributed.ts';
import { DEFAULT_CATEGORIES, extendTabular, MAX_ONE_HOT_SLOTS } from './extend/tabular.ts';
import { parseStored, readStored } from './stored.ts';
import { requireCategoriesKept, requireFeatures, requireLabel } from './tabular/compatible.ts';
import { fitBins } from './tabular/fit-bins.ts';
import { type FeatureChoices, type FittedFeatures, fitFeatures } from './tabular/fit-features.ts';
import { fitLabel } from './tabular/fit-label.ts';
import { findLeaks } from './tabular/fit-leaks.ts';
import { fitWarnings } from './tabular/fit-warnings.ts';
import { type EncodedInput, featureLayoutOf, inputsOf, slotNamesOf } from './tabular/layout.ts';
import { expectationsOfEncoder } from './tabular/reading.ts';
import { asInVersion1, readingFor } from './tabular/remember.ts';
import { type TabularState, tabularState } from './tabular/state.ts';
import { unseenWarnings } from './tabular/unseen.ts';
import { Transformer } from './transformer.ts';
import { onWarningOption, type WarningOptions, warningPrinter } from './warnings.ts';

export type { EncodedInput };

export interface TabularEncoderOptions extends WarningOptions {
  readonly labelCol: string;
  /** Default: every other column, except ids, row numbers, constants, empty columns and unsupported types. */
  readonly featureCols?: readonly string[];
  /** Columns that are not features, such as sample weights. */
  readonly excludeCols?: readonly string[];
  /** Columns of numbers that are codes rather than quantities. */
  readonly categoricalCols?: readonly string[];
  /** Default: classification for text, booleans and up to 20 distinct whole numbers; otherwise regression. */
  readonly task?: 'classification' | 'regression';
  /** Gives these columns, or with `true` those of more than 32 categories, an id input instead of one-hot slots. */
  readonly embed?: boolean | readonly string[];
  /** The most one-hot slots for a column, plus one shared by rarer, unseen and missing values. Default 1,000. */
  readonly maxCategories?: number;
  /**
   * Scales numbers and dates by their median and quartiles, clips them softly, and adds an input with each one's position
   * among `count` bins (default 24). With `followLabel` (the default), bins also end where the label changes sharply.
   */
  readonly bins?: boolean | { readonly count?: number; readonly followLabel?: boolean };
  /** Gives these columns, or with `true` those of free text, an input of hashed words and character n-grams. */
  readonly text?: boolean | readonly string[];
}

export interface IgnoredColumn {
  readonly column: string;
  /**
   * `id`: a row number, or text that differs in nearly every row. `type`: not a number, date, text or fixed-length
   * list. `weight`: a fit used the column as the sample weight.
   */
  readonly reason: 'id' | 'constant' | 'empty' | 'type' | 'weight';
}

const KIND = 'TabularEncoder';
const FEATURES = 'features';

const maxCategories = z.int().min(1).max(MAX_ONE_HOT_SLOTS);

const columnChoice = z.union([z.boolean(), z.array(z.string())], 'expected true, false or a list of columns');
const binOptions = z.strictObject({ count: z.int().min(1).max(1000).optional(), followLabel: z.boolean().optional() });

export const encoderOptions = z.strictObject({
  labelCol: z.string(),
  featureCols: columnListSchema.optional(),
  excludeCols: z.array(z.string()).default([]),
  categoricalCols: z.array(z.string()).default([]),
  task: z.enum(['classification', 'regression']).optional(),
  embed: columnChoice.default(false),
  maxCategories: maxCategories.default(DEFAULT_CATEGORIES),
  bins: z.union([z.boolean(), binOptions], 'expected true, false or { count, followLabel }').default(false),
  text: columnChoice.default(false),
  onWarning: onWarningOption,
});

export const extendOptions = z.strictObject({ maxCategories: maxCategories.optional(), onWarning: onWarningOption });

const transformOptions = z.strictObject({
  outputCol: z.string().default(FEATURES),
  binsCol: z.string().default('bins'),
  onWarning: onWarningOption,
});

/** Turns a table's columns into a model's inputs and label. Give it to an `Estimator`, which applies and saves it. */
export class TabularEncoder extends Transformer<TabularState> {
  /** What the first release would have fitted, to resume its runs and match its models' widths. Not saved. @internal */
  version1?: FittedFeatures['version1'];

  static async fit(data: XShards, options: TabularEncoderOptions): Promise<TabularEncoder> {
    const schema = schemaToFit(data, 'TabularEncoder.fit');
    const checked = checkOptions('TabularEncoder.fit', encoderOptions, options);
    const choices = chooseFeatures(data, checked);
    const label = await fitLabel(data, checked.labelCol, checked.task);
    const fitted = await fitFeatures(data, choices);
    const { features, ignored, profiles } = fitted;
    const earlier = await asInVersion1(data, choices.columns);
    const { version1 } = earlier ? await fitFeatures(earlier, choices) : fitted;
    const refused = ignored.find(({ column }) => choices.named.has(column));
    const type = refused && typesOf(schema).get(refused.column);
    if (type) {
      throw new TypeError(
        `TabularEncoder.fit: column "${refused.column}" holds ${describeType(type)}, but a feature must be a number, ` +
          'boolean, date, text, or list of numbers with a fixed length. Convert it, or remove it from `featureCols`.',
      );
    }
    if (features.length === 0) {
      const why = ignored.map(({ column, reason }) => `"${column}" (${reason})`).join(', ');
      const advice = why ? ` It left out ${why}; name a column in \`featureCols\` to keep it.` : '';
      throw new RangeError(`TabularEncoder.fit found no feature beside the label "${label.column}".${advice}`);
    }
    const reading = await readingFor(data, [...features, label]);
    const state = { features, label, ignored, ...(checked.featureCols && { hasNamedFeatures: true }), reading };
    const { bins, onWarning = warningPrinter() } = checked;
    if (bins) state.features = await fitBins(data, state, profiles, bins === true ? {} : bins);
    for (const warning of fitWarnings(state, profiles, await findLeaks(data, state), checked.task)) onWarning(warning);
    const hasLaterOptions = bins || features.some(({ kind }) => kind === 'text');
    return Object.assign(new TabularEncoder(KIND, state), { version1: hasLaterOptions ? undefined : version1 });
  }

  /** @internal */
  static fromState(state: TabularState): TabularEncoder {
    return new TabularEncoder(KIND, state);
  }

  static fromJSON(json: unknown): TabularEncoder {
    return new TabularEncoder(KIND, parseStored(KIND, tabularState, json));
  }

  static async load(path: string): Promise<TabularEncoder> {
    return new TabularEncoder(KIND, await readStored(KIND, tabularState, path));
  }

  /** The length of the feature vector. Embedded columns, bins and text are not in it. */
  get featureCount(): number {
    return featureLayoutOf(this.state).width;
  }

  /** A name for each element of the feature vector, such as "age" or "colour=red". */
  get featureNames(): string[] {
    const { numeric, oneHot } = featureLayoutOf(this.state);
    return [...numeric, ...oneHot].flatMap(slotNamesOf);
  }

  /** The columns that the encoder reads, apart from the label. */
  get featureCols(): string[] {
    return this.state.features.map(({ column }) => column);
  }

  get ignoredCols(): IgnoredColumn[] {
    return structuredClone(this.state.ignored);
  }

  /** The model's inputs, in order: the feature vector and the bins (unless empty), embedded columns, then texts. */
  get inputs(): EncodedInput[] {
    return inputsOf(featureLayoutOf(this.state));
  }

  /** @internal */
  get expectations(): Expectations {
    return expectationsOfEncoder(this.state);
  }

  get labelCol(): string {
    return this.state.label.column;
  }

  get task(): 'classification' | 'regression' {
    return this.state.label.task;
  }

  /** The label's values in ascending order, which is the order of the model's outputs. Empty for regression. */
  get classes(): (string | number | boolean | bigint)[] {
    const { label } = this.state;
    return label.task === 'classification' ? label.classes.map((key) => valueOfKey(key, label.type)) : [];
  }

  /** The number of rows of each class in the fitted data. */
  get classCounts(): number[] {
    const { label } = this.state;
    return label.task === 'classification' ? [...label.counts] : [];
  }

  /** For regression, the label's mean and sample deviation. The model is given the label in its own units. */
  get target(): { readonly mean: number; readonly deviation: number } | undefined {
    const { label } = this.state;
    return label.task === 'regression' ? { mean: label.mean, deviation: label.deviation } : undefined;
  }

  /**
   * Returns an encoder with the same fitted state, plus the categories and classes that are new in `data`.
   * `maxCategories` defaults to the limit that a one-hot column has reached, and otherwise to 1,000.
   */
  async extend(data: XShards, options?: { readonly maxCategories?: number } & WarningOptions): Promise<TabularEncoder> {
    const subject = 'TabularEncoder.extend';
    schemaOf(data, subject);
    const { maxCategories, onWarning = warningPrinter() } = checkOptions(subject, extendOptions, options);
    return new TabularEncoder(KIND, await extendTabular(this.state, data, maxCategories, onWarning));
  }

  /**
   * Adds the feature vector and any bins as columns. Replaces each embedded or text column with its ids, and a class
   * label, if present, with its index. An estimator that has this encoder applies it itself, so give that estimator raw
   * data.
   */
  async transform(
    data: XShards,
    options?: { readonly outputCol?: string; readonly binsCol?: string } & WarningOptions,
  ): Promise<XShards> {
    const subject = 'TabularEncoder.transform';
    const schema = schemaOf(data, subject);
    const { outputCol, binsCol, onWarning = warningPrinter() } = checkOptions(subject, transformOptions, options);
    requireUnused(schema, outputCol, 'outputCol', subject);
    if (featureLayoutOf(this.state).binned.length > 0) {
      requireUnused(schema, binsCol, 'binsCol', subject);
      if (binsCol === outputCol)
        throw new RangeError(`${subject}: \`outputCol\` and \`binsCol\` are both "${binsCol}". Change one.`);
    }
    requireFeatures(schema, this.state);
    await requireCategoriesKept(data.lineage, this.state);
    if (typesOf(schema).has(this.labelCol)) requireLabel(schema, this.state.label);
    for (const warning of await unseenWarnings(data, this.state)) onWarning(warning);
    return applyStep(data, { name: 'encodeTabular', state: { ...this.state, outputCol, binsCol } });
  }
}

function chooseFeatures({ schema }: XShards, options: z.infer<typeof encoderOptions>): FeatureChoices {
  const { labelCol, featureCols, excludeCols, categoricalCols, embed, maxCategories, text } = options;
  const embedded = typeof embed === 'boolean' ? [] : embed;
  const texts = typeof text === 'boolean' ? [] : text;
  requireColumns(schema, [labelCol], 'TabularEncoder.fit, labelCol');
  requireColumns(schema, featureCols ?? [], 'TabularEncoder.fit, featureCols');
  requireColumns(schema, excludeCols, 'TabularEncoder.fit, excludeCols');
  requireKinds(schema, categoricalCols, SCALARS, 'TabularEncoder.fit, categoricalCols');
  requireKinds(schema, embedded, SCALARS, 'TabularEncoder.fit, embed');
  requireKinds(schema, texts, ['text'], 'TabularEncoder.fit, text');
  const categorical = new Set([...categoricalCols, ...embedded]);
  const both = texts.find((column) => categorical.has(column));
  if (both !== undefined) {
    throw new RangeError(
      `TabularEncoder.fit: "${both}" is in \`text\`, and in \`categoricalCols\` or \`embed\` too. Remove it from one.`,
    );
  }
  const named = new Set([...(featureCols ?? []), ...categorical, ...texts]);
  if (named.has(labelCol)) {
    throw new RangeError(
      `TabularEncoder.fit: "${labelCol}" is the label, so it cannot be a feature too. For a label of classes, give \`task: 'classification'\`.`,
    );
  }
  const excluded = new Set([labelCol, ...excludeCols]);
  const columns = (featureCols ?? schema.names.map(String)).filter((column) => !excluded.has(column));
  const stray = [...categorical, ...texts].find((column) => !columns.includes(column));
  if (stray !== undefined) {
    throw new RangeError(
      `TabularEncoder.fit: "${stray}" is in ${categorical.has(stray) ? '`categoricalCols` or `embed`' : '`text`'}, but \`featureCols\` or \`excludeCols\` leaves it out.`,
    );
  }
  return { columns, named, categorical, embed, maxCategories, text };
}
