/** Records how the text files behind a table were parsed, so that a model trained on it can parse new files alike. */
import type { Lineage } from '../core/lineage.ts';
import type { ColumnFormat } from './text/format.ts';

export interface ReadColumn {
  /** Absent if the column had no values. Without `nullValues`, the default markers applied to numbers and dates. */
  readonly format?: ColumnFormat;
  /** Whether the option `dtype` chose its type. */
  readonly isTyped?: boolean;
  /** The default markers that were found and read as null. */
  readonly markers: readonly string[];
  /** Words such as None that stayed text here, though they mark missing values in the file's numbers or dates. */
  readonly sharedMarkers: readonly string[];
}

export interface Origin {
  readonly columns: ReadonlyMap<string, ReadColumn>;
  readonly separator?: string;
  /** The option `names`. */
  readonly names?: readonly string[];
}

const origins = new WeakMap<Lineage, Origin>();

export function noteOrigin(lineage: Lineage, origin: Origin): void {
  origins.set(lineage, origin);
}

/**
 * The columns are those of the files, which later operations may have renamed, dropped or replaced. If several reads
 * have a column, the leftmost one in which it has values is used.
 */
export function originOf(lineage: Lineage): Origin | undefined {
  const found: Origin[] = [];
  const seen = new Set<Lineage>();
  const pending = [lineage];
  for (let node = pending.pop(); node; node = pending.pop()) {
    if (seen.has(node)) continue;
    seen.add(node);
    const origin = origins.get(node);
    if (origin) found.push(origin);
    else pending.push(...node.parents.toReversed());
  }
  if (found.length === 0) return undefined;
  const columns = new Map<string, ReadColumn>();
  for (const [name, column] of found.flatMap((origin) => [...origin.columns])) {
    if (columns.get(name)?.format === undefined) columns.set(name, column);
  }
  return { ...found[0], columns };
}
