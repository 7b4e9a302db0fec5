/** Each reader declares itself with `defineReader`. The package's exports and `readByEnding` follow from `all.ts`. */
import type { z } from 'zod';
import type { XShards } from '../xshards.ts';
import type { Listing, Paths } from './files/list.ts';

type Reader = (paths: Paths, options?: object) => Promise<XShards>;

export interface ReaderDefinition<Options = unknown> extends Pick<Listing, 'endings' | 'recursive'> {
  /** The name that messages begin with. A bundler may rename the function itself. */
  readonly name: string;
  readonly schema: z.ZodType<Options> & { readonly shape: object };
  readonly read: Reader;
}

// A `definition` property, as classes have, would become part of each function's public type.
const definitions = new Map<Reader, ReaderDefinition>();

export function defineReader<Options>(definition: ReaderDefinition<Options>): ReaderDefinition<Options> {
  definitions.set(definition.read, definition);
  return definition;
}

export function readerDefinitionOf(read: Reader): ReaderDefinition {
  const definition = definitions.get(read);
  if (definition === undefined) throw new Error(`${read.name} is exported as a reader. Declare it with defineReader.`);
  return definition;
}
