import type { ColumnFormat } from '../../readers/text/format.ts';
import { type Faults, quote, quoteAll } from '../faults.ts';
import { unreadable } from './from-text.ts';
import { matcher } from './ids.ts';
import { describeKind } from './kind-names.ts';
import { type Categories, MISSING } from './source.ts';

export interface Lookup {
  readonly column: string;
  readonly vocabulary: readonly string[];
  readonly format?: ColumnFormat;
}

/** Each key's id: its vocabulary index plus 1, 0 if it is unknown, or `MISSING` if it is a null marker. */
export function idsOfKeys(
  { keys, kind }: Categories,
  { column, vocabulary, format }: Lookup,
  faults?: Faults,
): Int32Array {
  const match = matcher(vocabulary, kind === 'number' || kind === 'boolean' || kind === 'date' ? kind : 'text', format);
  const subject = `Column "${column}"`;
  return new Int32Array(keys.length).map((_, code) => {
    const key = keys[code];
    const found = match(key);
    if (typeof found === 'number') return found;
    if (found === 'missing') return MISSING;
    if (found === 'ambiguous')
      faults?.add({ subject, example: quote(key), ...unreadable(found, format as ColumnFormat) });
    else {
      faults?.add({
        subject,
        found: `{value} that the fitted text spells in several ways`,
        example: `it has ${quoteAll(found)}, and this column holds ${describeKind(kind)}`,
        fix: "Keep the column as text: read the file with `like: estimator`, or set its `dtype` to 'string'.",
      });
    }
    return 0;
  });
}

/** Each row's id. Missing and unknown values both get 0. */
export function idsOf(categories: Categories, lookup: Lookup, faults?: Faults): Int32Array {
  const ids = idsOfKeys(categories, lookup, faults);
  return categories.codes.map((code) => (code === MISSING ? 0 : Math.max(ids[code], 0)));
}
