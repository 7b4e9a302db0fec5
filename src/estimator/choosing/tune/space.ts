/** What a search may try. A trial's parameters follow from the seed and its index alone. */
import { z } from 'zod';
import { permutation, uniformSource } from '../../../../shards/core/random.ts';
import { hashText } from '../../../../shards/features/hash.ts';

export interface SearchRange {
  readonly min: number;
  readonly max: number;
  /** Samples log-uniformly, as suits a learning rate. */
  readonly log?: boolean;
  readonly integer?: boolean;
}

/** For each parameter, a list of JSON values to choose from, or a range of numbers. */
export type SearchSpace = Readonly<Record<string, readonly unknown[] | SearchRange>>;

export type ParamsOf<Space extends SearchSpace> = {
  -readonly [Name in keyof Space]: Space[Name] extends readonly (infer Choice)[] ? Choice : number;
};

const choices = z.array(z.json()).min(1, 'it needs at least one value');
const range = z
  .strictObject({ min: z.number(), max: z.number(), log: z.boolean().optional(), integer: z.boolean().optional() })
  .refine(({ min, max }) => min <= max, 'min must be at most max')
  .refine(({ min, log }) => !log || min > 0, 'with log, min must be above 0')
  .refine(({ min, max, integer }) => !integer || [min, max].every(Number.isInteger), 'min and max must be whole');

export const spaceSchema = z
  .record(z.string(), z.union([choices, range], 'it must be a list of JSON values, or { min, max, log, integer }'))
  .refine((space) => Object.keys(space).length > 0, 'it needs at least one parameter');

/** The largest grid that `permutation` can shuffle. In a larger one, random draws almost never repeat. */
const MAX_GRID_SIZE = 2 ** 50;

export const isChoices = (values: SearchSpace[string]): values is readonly unknown[] => Array.isArray(values);

function countOf(values: SearchSpace[string]): number {
  if (isChoices(values)) return values.length;
  return values.integer && !values.log ? values.max - values.min + 1 : Infinity;
}

/** How many different trials there are. */
export function sizeOfSpace(space: SearchSpace): number {
  const size = Object.values(space).reduce((product, values) => product * countOf(values), 1);
  return size > MAX_GRID_SIZE ? Infinity : size;
}

function valueAt(values: SearchSpace[string], share: number): unknown {
  if (isChoices(values)) return structuredClone(values[Math.floor(share * values.length)]);
  const { min, max, log, integer } = values;
  const end = integer ? max + 1 : max;
  const value = log ? min * (end / min) ** share : min + share * (end - min);
  return Math.min(max, integer ? Math.floor(value) : value);
}

/** A finite space is walked in a shuffled order, so that no trial repeats another. */
export function paramsAt(space: SearchSpace, seed: number, index: number): Record<string, unknown> {
  const size = sizeOfSpace(space);
  const shares = new Map<string, number>();
  let cell = Number.isFinite(size) ? permutation(seed, size)(index) : undefined;
  // Sorted, so that the order of the keys in `space` does not matter.
  for (const name of Object.keys(space).sort()) {
    const count = countOf(space[name]);
    shares.set(
      name,
      cell === undefined ? uniformSource(hashText(`${seed} ${name}`))(index) : ((cell % count) + 0.5) / count,
    );
    cell &&= Math.floor(cell / count);
  }
  return Object.fromEntries(
    Object.entries(space).map(([name, values]) => [name, valueAt(values, shares.get(name) as number)]),
  );
}
