import { z } from 'zod';
import { KEY_TYPES } from '../columns/key-values.ts';
import { dataReading } from './reading-state.ts';

const scale = { mean: z.number(), deviation: z.number().nonnegative() };
const column = z.string();
const vocabulary = z.array(z.string());

const bins = z.object({
  median: z.number(),
  /** The interquartile range, or half the range where that is 0. */
  spread: z.number().nonnegative(),
  edges: z
    .array(z.number())
    .refine((edges) => edges.every((edge, i) => i === 0 || edges[i - 1] < edge), 'the edges must ascend'),
});

const feature = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('number'), column, ...scale, indicator: z.boolean(), bins: bins.optional() }),
  z.object({
    kind: z.literal('date'),
    column,
    ...scale,
    indicator: z.boolean(),
    cycles: z.array(z.enum(['year', 'week', 'day'])),
    bins: bins.optional(),
  }),
  z.object({ kind: z.literal('list'), column, width: z.int().positive() }),
  z.object({
    kind: z.literal('oneHot'),
    column,
    vocabulary,
    /** The share of the fitted rows whose value was too rare for a slot. */
    rareShare: z.number().optional(),
  }),
  z.object({ kind: z.literal('embedding'), column, vocabulary }),
  z.object({ kind: z.literal('text'), column, length: z.int().positive(), vocabularySize: z.int().min(2) }),
]);

const label = z.discriminatedUnion('task', [
  z.object({ task: z.literal('regression'), column, ...scale }),
  z.object({
    task: z.literal('classification'),
    column,
    type: z.enum(KEY_TYPES),
    classes: vocabulary.min(2),
    counts: z.array(z.int()),
  }),
]);

/** A removed column: `width` slots of the feature vector from `at` on and, with `binCount`, one of the bins input. */
const blank = z.object({
  column,
  at: z.int().nonnegative(),
  width: z.int().positive(),
  binCount: z.int().positive().optional(),
});

export const tabularState = z.object({
  features: z.array(feature),
  label,
  ignored: z.array(z.object({ column, reason: z.enum(['id', 'constant', 'empty', 'type', 'weight']) })),
  /** Slots that hold 0, in order. */
  blanks: z.array(blank).optional(),
  /** Set when the user listed the features. */
  hasNamedFeatures: z.boolean().optional(),
  /** Absent in version 1. */
  reading: dataReading.optional(),
});

/** The fitted state of a `TabularEncoder`, as it is stored. */
export type TabularState = z.infer<typeof tabularState>;
export type Feature = z.infer<typeof feature>;
export type FeatureOf<Kind extends Feature['kind']> = Extract<Feature, { kind: Kind }>;
export type Bins = z.infer<typeof bins>;
export type Ignored = TabularState['ignored'][number];
export type Label = z.infer<typeof label>;
export type ClassLabel = Extract<Label, { task: 'classification' }>;
export type Cycle = FeatureOf<'date'>['cycles'][number];
