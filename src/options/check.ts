import { inspect } from 'node:util';
import { z } from 'zod';
import { closestName } from './closest-name.ts';

/**
 * Checks the options given to `subject` against a strict schema, and returns them with defaults filled in.
 * The error names the option, its value and what would be accepted.
 */
export function checkOptions<Options>(subject: string, schema: z.ZodType<Options>, value: unknown): Options {
  const parsed = schema.safeParse(value === undefined ? {} : value, { reportInput: true });
  if (parsed.success) return parsed.data;
  // A mistyped name also makes the real option look missing, so report the typo first.
  const issue = parsed.error.issues.find(({ code }) => code === 'unrecognized_keys') ?? parsed.error.issues[0];
  const ErrorClass = issue.code === 'too_small' || issue.code === 'too_big' ? RangeError : TypeError;
  const error = new ErrorClass(`${subject}: ${explainIssue(issue, schema)}`);
  optionPaths.set(error, pathOfIssue(issue));
  throw error;
}

const optionPaths = new WeakMap<object, readonly PropertyKey[]>();

/** The option that an error of `checkOptions` is about, so that a job file can point at the line. */
export function optionPathOf(error: unknown): readonly PropertyKey[] {
  return optionPaths.get(error as object) ?? [];
}

export function pathOfIssue(issue: z.core.$ZodIssue): PropertyKey[] {
  return issue.code === 'unrecognized_keys' ? [...issue.path, issue.keys[0]] : issue.path;
}

/** Explains why the schema `root` rejected a value. The value must have been parsed with `reportInput`. */
export function explainIssue(issue: z.core.$ZodIssue, root: z.ZodType): string {
  const schema = schemaAt(root, issue.path);
  const path = z.core.toDotPath(issue.path);
  if (issue.code === 'unrecognized_keys') {
    const known = schema instanceof z.ZodObject ? Object.keys(schema.shape) : [];
    const meant = closestName(issue.keys[0], known);
    const advice = meant ? ` Did you mean "${meant}"?` : known.length ? ` The options are ${known.join(', ')}.` : '';
    return `unknown option "${path ? `${path}.` : ''}${issue.keys[0]}".${advice}`;
  }
  const name = path ? `"${path}"` : 'the argument';
  const given = inspect(issue.input, { depth: 0, maxArrayLength: 5, maxStringLength: 60, breakLength: Infinity });
  const expected = expectation(issue, schema);
  if (issue.input === undefined) return `${name} is required: ${expected ?? issue.message}.`;
  if (!expected) return `${name} is ${given}: ${issue.message}.`;
  const meant =
    issue.code === 'invalid_value' &&
    typeof issue.input === 'string' &&
    closestName(issue.input, issue.values.map(String));
  return `${name} must be ${expected}, but is ${given}.${meant ? ` Did you mean '${meant}'?` : ''}`;
}

function expectation(issue: z.core.$ZodIssue, schema: z.ZodType | undefined): string | undefined {
  if (issue.code === 'custom') return undefined;
  if (schema instanceof z.ZodNumber) return numberRange(schema);
  if (issue.code === 'invalid_value') return `one of ${issue.values.map((value) => inspect(value)).join(', ')}`;
  if (issue.code === 'invalid_type') return `${/^[aeiou]/i.test(issue.expected) ? 'an' : 'a'} ${issue.expected}`;
  return undefined;
}

function numberRange(schema: z.ZodNumber): string {
  const json = z.toJSONSchema(schema);
  const bounds: [string, unknown][] = [
    ['at least', json.minimum],
    ['above', json.exclusiveMinimum],
    ['at most', json.maximum],
    ['below', json.exclusiveMaximum],
  ];
  const stated = bounds
    .filter(([, bound]) => typeof bound === 'number' && Math.abs(bound) < Number.MAX_SAFE_INTEGER)
    .map(([relation, bound]) => `${relation} ${bound}`);
  const kind = json.type === 'integer' ? 'a whole number' : 'a number';
  return stated.length ? `${kind}, ${stated.join(' and ')}` : kind;
}

function schemaAt(schema: z.ZodType | undefined, path: readonly PropertyKey[]): z.ZodType | undefined {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault) {
    return schemaAt(schema.unwrap() as z.ZodType, path);
  }
  if (schema instanceof z.ZodPipe) return schemaAt(schema.in as z.ZodType, path);
  if (path.length === 0) return schema;
  const [key, ...rest] = path;
  if (schema instanceof z.ZodObject) return schemaAt(schema.shape[String(key)], rest);
  if (schema instanceof z.ZodArray) return schemaAt(schema.element as z.ZodType, rest);
  if (schema instanceof z.ZodRecord) return schemaAt(schema.valueType as z.ZodType, rest);
  return undefined;
}
