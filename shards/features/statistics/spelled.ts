/** Numbers and dates that are held as text. */
import { ValueForm } from '../../readers/text/forms.ts';
import { PLAIN_NUMBERS, valueFromText } from '../columns/from-text.ts';

export type SpelledKind = 'number' | 'date';

export const SPELLED_FORMATS = { number: PLAIN_NUMBERS, date: { type: 'timestamp' } } as const;

/** They can be read as numbers, but a double would lose a leading zero, digits or the word. */
const NOT_QUANTITIES: readonly ValueForm[] = [ValueForm.code, ValueForm.boolean, ValueForm.int64, ValueForm.huge];

/** NaN for text that stands for a missing value, and undefined for text that is no such value. */
export function spelledValue(text: string, kind: SpelledKind): number | undefined {
  const value = valueFromText(text, SPELLED_FORMATS[kind]);
  const fits =
    typeof value === 'object' && !NOT_QUANTITIES.includes(value.shape) && Math.abs(value.number) !== Infinity;
  return fits ? value.number : undefined;
}
