import type { Table } from 'apache-arrow';
import { sourceOf, withEncoded } from '../columns/arrow-source.ts';
import type { ColumnSource, DerivedColumn } from '../columns/source.ts';
import type { ValueFaults } from '../faults.ts';
import { encodeOneHot, hashCross, indexCategories, tokenize } from './categories.ts';
import { prepareImages } from './images.ts';
import { numberPairs, sampleNegatives } from './negatives.ts';
import { impute, rescale } from './numbers.ts';
import { restoreCategories } from './restore-categories.ts';
import { addFolds, sampleByClass } from './sample.ts';
import type { PartitionContext } from './step.ts';
import { encodeTabular } from './tabular.ts';

function onTable<State>(
  encode: (source: ColumnSource, state: State, faults: ValueFaults) => DerivedColumn[],
): (table: Table, state: State, context: PartitionContext) => Table {
  return (table, state, { faults }) => withEncoded(table, encode(sourceOf(table), state, faults));
}

const STEPS = {
  addFolds,
  encodeOneHot: onTable(encodeOneHot),
  encodeTabular,
  hashCross: onTable(hashCross),
  impute: onTable(impute),
  indexCategories: onTable(indexCategories),
  numberPairs,
  prepareImages,
  rescale: onTable(rescale),
  restoreCategories,
  sampleByClass,
  sampleNegatives,
  tokenize: onTable(tokenize),
};

type StateOf<Name extends keyof typeof STEPS> = Parameters<(typeof STEPS)[Name]>[1];

export type FeatureStep<Name extends keyof typeof STEPS = keyof typeof STEPS> = {
  [Key in Name]: { readonly name: Key; readonly state: StateOf<Key> };
}[Name];

export function runStep<Name extends keyof typeof STEPS>(
  table: Table,
  { name, state }: FeatureStep<Name>,
  context: PartitionContext,
): Table {
  const steps: {
    [Key in keyof typeof STEPS]: (table: Table, state: StateOf<Key>, context: PartitionContext) => Table;
  } = STEPS;
  return steps[name](table, state, context);
}
