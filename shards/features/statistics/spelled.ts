/** Detects numbers and dates that are stored as text. */
import { ValueForm } from '../../readers/text/forms.ts';
import { PLAIN_NUMBERS, valueFromText } from '../columns/from-text.ts';

export type SpelledKind = 'number' | 'date';

export const SPELLED_FORMATS = { number: PLAIN_NUMBERS, date: { type: 'timestamp' } } as const;

/** These forms parse as numbers, but converting them to a double would lose a leading zero, digits or the word. */
const NOT_QUANTITIES: readonly ValueForm[] = [ValueForm.code, ValueForm.boolean, ValueForm.int64, ValueForm.huge];

/** Returns NaN for a null marker, and undefined if the text is not a value of that kind. */
export function spelledValue(text: string, kind: SpelledKind): number | undefined {
  const value = valueFromText(text, SPELLED_FORMATS[kind]);
  const fits =
    typeof value === 'object' && !NOT_QUANTITIES.includes(value.shape) && Math.abs(value.number) !== Infinity;
  return fits ? value.number : undefined;
}
