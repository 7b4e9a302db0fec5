/** The option `where`, which chooses files by the names of their folders. */
import { inspect } from 'node:util';
import { z } from 'zod';
import type { ColumnType } from '../text/values.ts';
import { type FolderValue, PARSERS } from './values.ts';

type Operand = string | number | bigint | boolean | Date;

/** A value, a list of values, or a range that includes its ends. */
export type FolderCondition =
  Operand | null | readonly (Operand | null)[] | { readonly min?: Operand; readonly max?: Operand };

export function conditionsOf<Value>(operand: z.ZodType<Value>): z.ZodType<Record<string, FolderCondition>> {
  const range = z
    .strictObject({ min: operand.optional(), max: operand.optional() })
    .refine(({ min, max }) => min !== undefined || max !== undefined, 'give min, max or both');
  const condition = z.union(
    [operand, z.null(), z.array(operand.nullable()), range],
    'it must be a value, a list of values or { min, max }',
  );
  return z.record(z.string(), condition) as z.ZodType<Record<string, FolderCondition>>;
}

export const whereOption = z
  .custom((value) => typeof value === 'object', 'it must be an object, such as { year: 2024 }')
  .pipe(conditionsOf(z.union([z.string(), z.number(), z.bigint(), z.boolean(), z.date()])));

/** An operand may be finer than the column: 2.5 is a valid bound for whole numbers, and noon is one for dates. */
function operandFor(type: ColumnType, given: Operand): FolderValue | undefined {
  const text = given instanceof Date ? given.toISOString() : String(given);
  if (type === 'date') return PARSERS.timestamp(text);
  return type === 'int32' || type === 'int64' ? (PARSERS.int64(text) ?? PARSERS.float64(text)) : PARSERS[type](text);
}

/** A predicate on a folder's value. `subject` begins the error for an operand of the wrong type. */
export function testOf(
  condition: FolderCondition,
  type: ColumnType,
  subject: string,
): (text: string | null) => boolean {
  const operand = (given: Operand): FolderValue => {
    const value = operandFor(type, given);
    if (value !== undefined) return value;
    const example = type === 'date' || type === 'timestamp' ? ", such as '2024-01-31'" : '';
    throw new TypeError(
      `${subject} has the type ${type}, and ${inspect(given)} is not a value of that type${example}.`,
    );
  };
  const between = (min?: FolderValue, max?: FolderValue) => {
    return (text: string | null): boolean => {
      const value = text === null ? undefined : PARSERS[type](text);
      return value !== undefined && (min === undefined || value >= min) && (max === undefined || value <= max);
    };
  };
  if (condition === null) return (text) => text === null;
  if (Array.isArray(condition)) {
    const tests = condition.map((item) => testOf(item, type, subject));
    return (text) => tests.some((test) => test(text));
  }
  if (typeof condition !== 'object' || condition instanceof Date)
    return between(operand(condition), operand(condition));
  const { min, max } = condition as { min?: Operand; max?: Operand };
  return between(...[min, max].map((end) => (end === undefined ? undefined : operand(end))));
}
