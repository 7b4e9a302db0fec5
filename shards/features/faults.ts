/** A problem with some of a column's values. */
export interface ValueFault {
  /** Such as `Label column "y"`. */
  readonly subject: string;
  /** Completes "has 3 …". The noun in braces is pluralised as needed: `missing {value}`. */
  readonly found: string;
  readonly example?: string;
  readonly fix: string;
}

export interface CountedFault extends ValueFault {
  readonly count: number;
}

const MAX_SHOWN = 6;

/** Counts invalid values instead of throwing at the first, so that one error gives totals over all partitions. */
export class ValueFaults {
  readonly #byKind = new Map<string, CountedFault>();

  add(fault: ValueFault, count = 1): void {
    if (count === 0) return;
    const kind = `${fault.subject}\n${fault.found}`;
    const earlier = this.#byKind.get(kind);
    this.#byKind.set(kind, { ...(earlier ?? fault), count: count + (earlier?.count ?? 0) });
  }

  /** Counts the values that satisfy `isInvalid`, and keeps the first as the example. */
  addWhere(values: ArrayLike<number>, isInvalid: (value: number) => boolean, fault: Omit<ValueFault, 'example'>): void {
    let count = 0;
    let first = 0;
    for (let i = 0; i < values.length; i++) if (isInvalid(values[i]) && count++ === 0) first = values[i];
    if (count > 0) this.add({ ...fault, example: Number.isNaN(first) ? undefined : String(first) }, count);
  }

  get list(): CountedFault[] {
    return [...this.#byKind.values()];
  }
}

export function throwFaults(
  found: readonly CountedFault[],
  ErrorClass: new (message: string) => Error = RangeError,
): void {
  if (found.length === 0) return;
  const merged = new ValueFaults();
  for (const fault of found) merged.add(fault, fault.count);
  const { list } = merged;
  const lines = list.slice(0, MAX_SHOWN).map(({ subject, found, example, fix, count }, index) => {
    const what = found.replace(/\{(\w+)\}/, count === 1 ? '$1' : '$1s');
    const instance = example === undefined ? '' : `${count === 1 ? ':' : ', such as'} ${example}`;
    const sharesFix = index + 1 < MAX_SHOWN && list[index + 1]?.fix === fix;
    return `${subject} has ${count} ${what}${instance}.${sharesFix ? '' : ` ${fix}`}`;
  });
  if (list.length > MAX_SHOWN) lines.push(`${list.length - MAX_SHOWN} more such problems are not shown.`);
  throw new ErrorClass(lines.join('\n'));
}

/** Formats a user's value for a message: quoted, on one line, and truncated if long. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 60 ? `${text.slice(0, 60)}…` : text);
}

export function quoteAll(texts: readonly string[]): string {
  const shown = texts.slice(0, 12).map(quote).join(', ');
  return texts.length > 12 ? `${shown} and ${texts.length - 12} more` : shown;
}

export function missingValues(subject: string, fix: string): ValueFault {
  return { subject, found: 'missing {value} (null or NaN)', fix };
}
