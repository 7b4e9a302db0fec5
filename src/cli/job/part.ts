import type { z } from 'zod';
import { closestName } from '../../options/closest-name.ts';
import { atJobKey, JobError, type KeyPath } from './error.ts';
import type { PartSpec } from './format.ts';

export interface CatalogueEntry<Made> {
  /** The schema of the argument after the name, for editors. */
  readonly schema: z.ZodType;
  /** The library checks the argument, so it is not typed here. */
  make(argument: never, path: KeyPath): Made;
}

export interface Catalogue<Made> {
  readonly noun: string;
  readonly entries: Readonly<Record<string, CatalogueEntry<Made>>>;
}

function splitPart(part: unknown, path: KeyPath = []): [name: string, argument: unknown] {
  if (typeof part === 'string') return [part, undefined];
  const entries = typeof part === 'object' && part !== null && !Array.isArray(part) ? Object.entries(part) : [];
  if (entries.length === 1) return [entries[0][0], entries[0][1] ?? undefined];
  const found = entries.length > 1 ? `, not the keys ${entries.map(([key]) => key).join(', ')}` : '';
  throw new JobError(path, `write one name, with any options indented below it${found}.`);
}

/** Names are matched in any case: `adamw` is `AdamW`. */
export function makePart<Made>({ noun, entries }: Catalogue<Made>, part: unknown, path: KeyPath): Made {
  const [written, argument] = splitPart(part, path);
  const names = Object.keys(entries);
  const name = names.find((known) => known.toLowerCase() === written.toLowerCase());
  const within = [...path, written];
  if (name !== undefined) return atJobKey(within, () => entries[name].make(argument as never, within));
  const meant = closestName(written, names);
  const advice = meant ? `Did you mean "${meant}"?` : `There are ${names.join(', ')}.`;
  throw new JobError(within, `there is no ${noun} "${written}". ${advice}`);
}

export function makeParts<Made>(catalogue: Catalogue<Made>, parts: unknown, path: KeyPath): Made[] {
  if (!Array.isArray(parts)) throw new JobError(path, `this takes a list, with one ${catalogue.noun} in each entry.`);
  return parts.map((part, index) => makePart(catalogue, part, [...path, index]));
}

export function isNamed(part: PartSpec, name: string): boolean {
  return splitPart(part)[0].toLowerCase() === name.toLowerCase();
}

export function withOption(part: PartSpec, option: object): PartSpec {
  const [name, options] = splitPart(part);
  return { [name]: { ...(options as object), ...option } };
}
