import { type ParsedValue, type Spelling, ValueForm } from './forms.ts';

const PLAIN = /^[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?$/i;
const EITHER = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/;
const COMMA_GROUPS = /^[+-]?[1-9]\d{0,2}(,\d{2})*(,\d{3})+(\.\d+)?$/;
const POINT_GROUPS = /^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$/;
/** A plain space counts only before a fraction, since 555 123 456 is more often a telephone number. */
const SPACE_GROUPS = /^[+-]?[1-9]\d{0,2}(([\u00a0\u202f\u2009'’]\d{3})+([.,]\d+)?|( \d{3})+[.,]\d+)$/;
const DECORATED = /^[(-]?\p{Sc}?\s?-?\d[\d.,]*(\s?[\p{Sc}%°]\p{L}?|\s[\p{L}/²³]{1,5}|[kmc]?[gml]|-)?\)?$/u;
const NOT_FINITE = /^([+-]?)(?:nan|(inf|infinity|∞))$/i;

/** Parses a number in any notation. The column's decimal mark resolves 1.234 and 1,234. */
export function readNumber(original: string, decimal: Spelling['decimal']): ParsedValue | undefined {
  const text = (/[０-９]/.test(original) ? original.normalize('NFKC') : original).replace('\u2212', '-');
  if (EITHER.test(text)) {
    const mark = text[text.length - 4];
    const number = Number(text.replace(mark, mark === decimal ? '.' : ''));
    return { form: mark === '.' ? ValueForm.pointOrGroup : ValueForm.commaOrGroup, number };
  }
  if (PLAIN.test(text)) return readPlain(text);
  if (COMMA_GROUPS.test(text)) return ungrouped(text.replaceAll(',', ''), ValueForm.point);
  if (POINT_GROUPS.test(text)) {
    return ungrouped(text.replaceAll('.', ''), text.includes(',') ? ValueForm.comma : ValueForm.dottedGroups);
  }
  if (SPACE_GROUPS.test(text)) return readNumber(text.replace(/[\s'’]/g, ''), text.includes(',') ? ',' : '.');
  const special = NOT_FINITE.exec(text);
  if (special) return { form: ValueForm.real, number: special[2] ? Number(`${special[1]}Infinity`) : NaN };
  return DECORATED.test(text) ? { form: ValueForm.decorated, number: NaN } : undefined;
}

function ungrouped(digits: string, form: ValueForm): ParsedValue {
  const value = readPlain(digits);
  return value.form === ValueForm.int64 || value.form === ValueForm.huge ? value : { form, number: value.number };
}

function readPlain(text: string): ParsedValue {
  const number = Number(text.replace(',', '.'));
  const mark = text.includes('.') ? ValueForm.point : text.includes(',') ? ValueForm.comma : undefined;
  if (!Number.isFinite(number)) return { form: ValueForm.word, number };
  if (mark !== undefined) return { form: mark, number };
  if (/e/i.test(text)) return { form: /^0\d/.test(text) ? ValueForm.code : ValueForm.real, number };
  const exact = BigInt(text);
  const fits = BigInt.asIntN(64, exact) === exact;
  if (/^[+-]?0\d|^\+\d{8}/.test(text)) return { form: ValueForm.code, number, exact: fits ? exact : undefined };
  if (!Number.isSafeInteger(number)) {
    const details = String(number) === text || BigInt(number) === exact ? [] : [ValueForm.lossy];
    return fits ? { form: ValueForm.int64, number, exact, details } : { form: ValueForm.huge, number, details };
  }
  return { form: number === (number | 0) ? ValueForm.int32 : ValueForm.whole, number };
}
