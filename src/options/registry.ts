/**
 * Each kind of part, such as optimizers or metrics, has one `all.ts` that exports its classes. The package's entry point,
 * job files, their JSON Schema and the lookups by name all follow from that list.
 */
import type { z } from 'zod';
import { checkOptions } from './check.ts';

/** What a class declares about itself, in its static `definition`. */
export interface Definition<Checked = unknown> {
  /** The name of the class. A bundler may rename the class itself. */
  readonly name: string;
  /** The schema of the constructor's argument. */
  readonly schema: z.ZodType<Checked>;
}

/** Validates a constructor's argument, and returns it with defaults filled in. */
export function checkArgument<Checked>({ name, schema }: Definition<Checked>, argument: unknown): Checked {
  return checkOptions(name, schema, argument);
}

export interface Registered<Made, Defined extends Definition = Definition> {
  readonly definition: Defined;
  new (argument: never): Made;
}

/** The classes among a module's exports that have a definition, by name. */
export function registryOf<Made, Defined extends Definition = Definition>(
  exports: object,
): ReadonlyMap<string, Registered<Made, Defined>> {
  const classes: Registered<Made, Defined>[] = Object.values(exports).filter((value) => 'definition' in value);
  return new Map(classes.map((Class) => [Class.definition.name, Class]));
}
