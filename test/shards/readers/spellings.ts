const HEADER = ['price', 'sold', 'paid', 'release', 'cover', 'y'];
const ROWS = [
  ['1234.5', '2024-01-31', 'true', '1.10', 'None', '1.5'],
  ['0.125', '2024-03-02', 'false', '1.1', 'Basic', '2.5'],
  ['2.375', '2024-12-01', 'true', 'beta', 'Full', '3.5'],
  ['', '2024-07-04', 'false', '1.10', 'Basic', '4.5'],
];

/** The table with the cells of some columns respelled. */
function saved(sep, changes = {}, rows = ROWS) {
  const respelled = rows.map((row) => row.map((cell, at) => changes[HEADER[at]]?.(cell) ?? cell));
  return [HEADER, ...respelled]
    .map((row) => `${row.map((cell) => (cell.includes(sep) ? `"${cell}"` : cell)).join(sep)}\n`)
    .join('');
}

const dated = (pattern) => ({ sold: (iso) => iso.replace(/(\d\d)(\d\d)-(\d\d)-(\d\d)/, pattern) });
const localised = (locale) => ({ price: (cell) => cell && Number(cell).toLocaleString(locale) });
const inWords = (iso) => new Date(iso).toLocaleDateString('en-US', { dateStyle: 'long', timeZone: 'UTC' });

export const CLEAN = saved(',');

/** A name, the file, and the message if it must be refused. */
export const SPELLINGS: [string, string, RegExp?][] = [
  ['semicolons', saved(';')],
  ['tabs', saved('\t')],
  ['bars', saved('|')],
  ['as in Germany', saved(';', { ...localised('de'), ...dated('$4.$3.$1$2'), y: (cell) => cell.replace('.', ',') })],
  ['as in France', saved(';', { ...localised('fr'), ...dated('$4/$3/$1$2') })],
  ['as in America', saved(',', { ...localised('en-US'), ...dated('$3/$4/$1$2') })],
  ['months in words', saved(',', { sold: inWords })],
  [
    'months and booleans in capitals',
    saved(',', { sold: (iso) => inWords(iso).toUpperCase(), paid: (cell) => cell.toUpperCase() }),
  ],
  ['midnights', saved(',', dated('$& 00:00:00'))],
  ['midnights in UTC', saved(',', dated('$&T00:00:00.000Z'))],
  ['booleans as digits', saved(',', { paid: (cell) => String(Number(cell === 'true')) })],
  ['exponents', saved(',', { price: (cell) => cell && Number(cell).toExponential().toUpperCase() })],
  ['padded numbers', saved(',', { price: (cell) => cell && `00${cell}00` })],
  ['None for a missing number', saved(',', { price: (cell) => cell || 'None' })],
  ['short years', saved(',', dated('$4/$3/$2')), /"31\/01\/24" in column "sold".*dateOrder/],
  ['dates that show no order', saved(',', dated('$4/$3/$1$2'), ROWS.slice(1)), /"02\/03\/2024".*dateOrder/],
  ['a comma that may mark thousands', saved(';', localised('de'), [ROWS[2].with(5, '3')]), /"2,375".*decimal/],
  ['a currency', saved(',', { price: (cell) => cell && `$${cell}` }), /"\$1234.5" in column "price" is not a number/],
  ['yes and no', saved(',', { paid: (cell) => (cell === 'true' ? 'yes' : 'no') }), /"yes".*not true or false/],
  ['names in capitals', CLEAN.replace(/.*/, (header) => header.toUpperCase()), /"price".*"PRICE"/],
];
