/** Plain data that describes how raw columns become a model's inputs, and how its outputs become classes. */
import type { ColumnLists } from '../../feed/column-lists.ts';
import type { StoredTransformer } from '../stored.ts';
import type { Classes } from '../tabular/classes.ts';
import type { TabularState } from '../tabular/state.ts';
import { type RequiredColumn, type StoredStep, stageOf } from './stages.ts';

type StoredTabular = { readonly format: 'shardfit.TabularEncoder'; readonly version: number } & TabularState;

/** Only the last step may be a `TabularEncoder`. */
export interface PipelineState {
  readonly steps: readonly (StoredStep | StoredTabular)[];
}

/** The steps run first. Then `tabular` builds the model's tensors or, without it, the named columns are used as is. */
export interface Encoding {
  readonly steps: readonly StoredStep[];
  readonly tabular?: TabularState;
  readonly featureCols?: ColumnLists;
  readonly labelCols?: ColumnLists;
}

export function stepsOfEncoder(
  encoder: PipelineState | StoredTransformer | undefined,
): Pick<Encoding, 'steps' | 'tabular'> {
  const all = encoder === undefined ? [] : 'steps' in encoder ? encoder.steps : [encoder as StoredTabular];
  return {
    steps: all.filter((step) => step.format !== 'shardfit.TabularEncoder'),
    tabular: all.find((step) => step.format === 'shardfit.TabularEncoder'),
  };
}

/** The steps' output columns, in order of first appearance. */
export function columnsMadeBy(steps: readonly StoredStep[]): string[] {
  return [...new Set(steps.flatMap((step) => stageOf(step).makes(step)))];
}

/** Without `featureCols`, the features are the steps' output columns other than the labels. */
export function featureColsOf({ steps, tabular, featureCols, labelCols = [] }: Encoding): ColumnLists | undefined {
  if (featureCols || tabular || steps.length === 0) return featureCols;
  return columnsMadeBy(steps).filter((column) => !labelCols.flat().includes(column));
}

/**
 * Prunes the steps to the work that the `wanted` columns depend on; a step that is not needed becomes undefined.
 * `sources` lists the raw columns that are still read. This is why prediction needs no label column, even if a step
 * encodes it.
 */
export function routeTo<Wanted extends { readonly column: string }>(
  steps: readonly StoredStep[],
  wanted: readonly Wanted[],
): { steps: (StoredStep | undefined)[]; sources: (Wanted | RequiredColumn)[] } {
  let sources: (Wanted | RequiredColumn)[] = [...wanted];
  const narrowed = steps.toReversed().map((whole) => {
    const stage = stageOf(whole);
    const columns = new Set(sources.map(({ column }) => column));
    const step = stage.narrow?.(whole, columns) ?? whole;
    const made = new Set(stage.makes(step));
    if (![...made].some((column) => columns.has(column))) return undefined;
    sources = [...stage.reads(step), ...sources.filter(({ column }) => !made.has(column))];
    return step;
  });
  return { steps: narrowed.reverse(), sources };
}

/**
 * The class of each model output, if there is one output per class of an encoded label. `widths` has the size of each
 * output tensor. With a threshold and no encoded label, the classes are 0 and 1.
 */
export function classesOf(encoding: Encoding, widths: readonly number[], threshold?: number): Classes | undefined {
  const encoded = encodedClassesOf(encoding, widths);
  if (threshold === undefined) return encoded;
  return { ...(encoded ?? { column: 'label', type: 'Int32', classes: ['0', '1'] }), threshold };
}

function encodedClassesOf(
  { steps, tabular, labelCols = [] }: Encoding,
  widths: readonly number[],
): Classes | undefined {
  if (widths.length !== 1) return undefined;
  if (tabular) return tabular.label.task === 'classification' ? tabular.label : undefined;
  const [label, ...others] = labelCols.flat();
  const step = steps.findLast((each) => stageOf(each).makes(each).includes(label));
  const indexed = step?.format === 'shardfit.StringIndexer' && step.columns.find(({ column }) => column === label);
  if (!indexed || others.length > 0 || widths[0] !== indexed.vocabulary.length + 1) return undefined;
  return { column: label, type: indexed.type, classes: [null, ...indexed.vocabulary] };
}
