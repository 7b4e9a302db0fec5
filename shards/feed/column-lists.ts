import { counted } from '../../src/wording/numbers.ts';
import { quoteAll } from '../features/faults.ts';
import type { Role } from './sources.ts';

export type ColumnLists = readonly string[] | readonly (readonly string[])[];

export const OPTION: Record<Role, string> = { Feature: 'featureCols', Label: 'labelCols' };

/** Assigns the columns to the tensors. With several tensors, a flat list gives each tensor one column. */
export function columnsOfEach(
  role: Role,
  given: ColumnLists,
  demands: readonly { readonly name: string }[],
): (readonly string[])[] {
  const lists = given.map((entry) => (typeof entry === 'string' ? [entry] : entry));
  const isFlat = given.every((entry) => typeof entry === 'string');
  if (isFlat && demands.length === 1) return [lists.flat()];
  if (lists.length === demands.length) return lists;
  const noun = role === 'Feature' ? 'input' : 'output';
  throw new RangeError(
    `The model has ${counted(demands.length, noun)} (${quoteAll(demands.map(({ name }) => name))}), but ${OPTION[role]} has ` +
      `${counted(lists.length, isFlat ? 'column' : 'list')}. Give one list of columns for each ${noun}, as in [['a', 'b'], ['c']].`,
  );
}
