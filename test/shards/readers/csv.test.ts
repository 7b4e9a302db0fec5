import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { readCsv } from '../../../src/index.ts';
import { range } from '../harness.ts';
import { contentOf, useFiles } from './files.ts';

const { shared, folder, file, load } = useFiles();
const read = (content, options = {}) => load(readCsv, file(content), options);
const day = (text) => Date.parse(`${text}Z`);

describe('files as people save them', () => {
  const clean = 'id,name,price,sold\n1,Zoë,1234.5,2024-01-31\n2,"Bo, Jr",-0.25,2024-03-02\n3,Cy,,2023-12-01\n';
  const semicolons = 'id;name;price;sold\n1;Zoë;1234,5;31.01.2024\n2;Bo, Jr;-0,25;02.03.2024\n3;Cy;;01.12.2023\n';
  const dated = (...dates) => clean.replace(/\d{4}-\d\d-\d\d/g, () => dates.shift());
  const names = ['id', 'name', 'price', 'sold'];
  const expected = {
    types: { id: 'Int32', name: 'Utf8', price: 'Float64', sold: 'Date32<DAY>' },
    columns: {
      id: [1, 2, 3],
      name: ['Zoë', 'Bo, Jr', 'Cy'],
      price: [1234.5, -0.25, null],
      sold: ['2024-01-31T00:00', '2024-03-02T00:00', '2023-12-01T00:00'].map(day),
    },
    warnings: [],
  };

  test.each([
    ['nothing unusual', clean],
    ['a byte-order mark', `\ufeff${clean}`],
    ['CRLF', clean.replaceAll('\n', '\r\n')],
    ['CR', clean.replaceAll('\n', '\r')],
    ['mixed line ends', clean.replace('31\n', '31\r\n')],
    ['no final line end', clean.trimEnd()],
    ['tabs', clean.replace(/,(?! )/g, '\t')],
    ['semicolons and decimal commas', semicolons],
    ['thousands points', semicolons.replace('1234', '1.234')],
    ['thousands spaces', semicolons.replace('1234', '1\u00a0234')],
    ['thousands commas', clean.replace('1234.5', '"1,234.5"')],
    ['full-width digits', clean.replace('1234.5', '１２３４．５')],
    ['a typographic minus', clean.replace('-0.', '−0.')],
    ['spaces around fields', clean.replace(/,(?! )/g, '  ,  ')],
    ['empty rows', `\n${clean.replace('31\n', '31\n\n  \n,,,\n')},,,\n\n`],
    ['a separator after each row', clean.replaceAll('\n', ',\n')],
    ['a title', `Sales report\n\n${clean}`],
    ['a padded title and notes', `Sales,,,\nExported,2024-04-01,,\n,,,\n${clean}`],
    ["Excel's separator line", `sep=;\n${semicolons}`],
    ['NA', clean.replace('Cy,', 'Cy,NA')],
    ['a question mark', clean.replace('Cy,', 'Cy,?')],
    ['a spreadsheet error', clean.replace('Cy,', 'Cy,#DIV/0!')],
    ['the day first', dated('31/01/2024', '02/03/2024', '01/12/2023')],
    ['the month first', dated('1/31/2024', '3/2/2024', '12/1/2023')],
    ['the month first and full stops', dated('01.31.2024', '03.02.2024', '12.01.2023')],
    ['named months', dated('31 Jan 2024', '"March 2, 2024"', '01-DEC-2023')],
    ['no header', clean.replace(/.*\n/, ''), { names }],
    ['a header to replace', clean.replace('id,name', 'a,b'), { names }],
    ['short years', dated('31/01/24', '02/03/24', '01/12/23'), { dateOrder: 'dmy' }],
    ['units', clean.replace('\n', '\n,,EUR,day\n'), { skipBelowHeader: 1 }],
    ['totals', `${clean}Total,,1234.25,\n\n`, { skipFooter: 1 }],
    ['lines to skip', `a,b,c,d\n"\n${clean}`, { skipRows: 2 }],
    ['comments', `# a, "b\n${clean.replace('31\n', '31\n# c\n')}`, { comment: '#' }],
    ['single quotes', clean.replaceAll('"', "'"), { quote: "'" }],
    ['Windows-1252', Buffer.from(clean, 'latin1'), { encoding: 'windows-1252' }],
    ['UTF-16', Buffer.from(`\ufeff${clean}`, 'utf16le'), { encoding: 'utf-16le' }],
  ])('a file with %s reads like the clean one', async (_, content, options = {}) => {
    expect(await read(content, options)).toEqual(expected);
  });

  test.each([
    ['d,n\n01/02/2024,1\n03/04/2024,2\n', /line 2: "01\/02\/2024" in column "d".*dateOrder/],
    ['d,n\n31/01/2024,1\n01/31/2024,2\n', /line 3: "01\/31\/2024".*month first/],
    ['a,b\nx,12\ny,"1,234"\n', /line 3: "1,234" in column "b".*decimal/],
    ['a;b\nx;1.234\n', /line 2: "1.234".*decimal/],
    [clean.replace('\n', '\n,,EUR,day\n'), /line 2.*skipBelowHeader/],
    ['city,people\n,1000s\nOslo,700\nBern,130\n', /line 2.*skipBelowHeader/],
    [`Item,,Sale,\n${clean}`, /line 1|line 2.*skipRows/],
    [`${clean}Total,,1234.25,\n`, /line 5.*skipFooter/],
    ['0,1,2\n5,3,9\n4,4,1\n', /line 1.*header: true/],
    ['red,round\ngreen,long\nred,long\nred,round\n', /line 1.*header: true/],
    ['ham\tSee you\nspam\tWin now\nham\tOn my way\n', /line 1.*header: true/],
    ['share,items\n1.234,"1,2"\n2.567,"3,4"\n', /line 2: "1.234" in column "share".*decimal/],
    ['price\n1,5\n2,5\n3,5\n', /line 1.*`sep`/],
    [Buffer.from(clean, 'latin1'), /line 2.*encoding/],
    [Buffer.from(`\ufeff${clean}`, 'utf16le'), /line 1.*encoding/],
    ['\n', /data.csv is empty/],
  ])('an ambiguous file is refused with its line and the option (%#)', async (content, message) => {
    await expect(read(content)).rejects.toThrow(message);
  });

  test.each([
    [['1', '2', '3', 'about 4'], /line 5: "about 4".*is not a number, unlike most/],
    [['$1.50', '$2', '$3'], /line 2: "\$1.50".*unit/],
    [['x', '?', 'y'], /line 3: "\?".*nullValues/],
    [['1/2/24', '3/4/24'], /dateOrder/],
    [['0.5', '9007199254740993'], /line 3.*lose digits/],
  ])('%j stays text, with a warning', async (values, message) => {
    const { columns, warnings } = await read(`v,n\n${values.map((value) => `${value},1\n`).join('')}`);
    expect([columns.v, warnings]).toEqual([values, [expect.stringMatching(message)]]);
  });

  test('a date with full stops has its day first, unless dateOrder says otherwise', async () => {
    const content = 'a,b\n03.01.2024,01/31/2024\n';
    expect((await read(content)).columns.a).toEqual([day('2024-01-03T00:00')]);
    expect((await read(content, { dateOrder: 'mdy' })).columns.a).toEqual([day('2024-03-01T00:00')]);
  });

  test('a column of dates that a spreadsheet saved as numbers gets a warning', async () => {
    expect((await read('order date,update\n45293,45293\n')).warnings).toEqual([
      expect.stringMatching(/"order date".*count of days/),
    ]);
  });

  test('NA is missing in text where the file uses it so, but not among country codes', async () => {
    const { columns, warnings } = await read('sex,country,mass\nmale,DE,1\nNA,NA,NA\n');
    expect(columns).toEqual({ sex: ['male', null], country: ['DE', 'NA'], mass: [1, null] });
    expect(warnings).toEqual([expect.stringContaining('"country"')]);
  });

  test('a census file without a header, with spaces, a marker and a blank last line', async () => {
    const content = `${range(300)
      .map((row) => `${row}, ${row % 3 ? 'State-gov' : '?'}, <=50K\n`)
      .join('')}\n`;
    const { columns, warnings } = await read(content, { nullValues: ['?'] });
    expect(columns[0]).toEqual(range(300));
    expect([columns[1].slice(0, 2), columns[2][0], warnings]).toEqual([[null, 'State-gov'], '<=50K', []]);
  });

  test.each([
    ['country,2019,2020\nx,5,6\ny,7,8\n', ['country', '2019', '2020']],
    [',a,a\n0,5,6\n1,7,8\n', ['0', 'a', 'a.1']],
    ['name,city\nAnn,Oslo\n', ['name', 'city']],
    ['1,2,3\n4,5,6\n', ['0', '1', '2']],
    ['a,A,__proto__\n', ['a', 'A', '__proto__']],
    ['"a","b;c"\n"d","e;f"\n', ['a', 'b;c']],
    ['x   y\n 1   2 \n', ['x', 'y'], { sep: ' ' }],
  ])('the columns of %j are %j', async (content, wanted, options = {}) => {
    const { schema } = await readCsv(file(content), { ...shared, ...options });
    expect(schema.fields.map(({ name }) => name)).toEqual(wanted);
  });
});

describe('values', () => {
  test.each([
    [['012345', '99999'], 'Utf8', ['012345', '99999']],
    [['+4915112345678', '1'], 'Utf8', ['+4915112345678', '1']],
    [['2147483648', '-1'], 'Float64', [2147483648, -1]],
    [['9007199254740993', '-1', ''], 'Int64', [9007199254740993n, -1n, null]],
    [['99999999999999999999', '1'], 'Utf8', ['99999999999999999999', '1']],
    [['1e-7', 'NaN', '-inf'], 'Float64', [1e-7, NaN, -Infinity]],
    [['TRUE', 'false', ''], 'Bool', [true, false, null]],
    [['', ''], 'Null', [null, null]],
    [['" a "', '""', '', '5" nail', '"x""y"'], 'Utf8', [' a ', '', null, '5" nail', 'x"y']],
    [['2024-01-31', '1/31/2024 1:05 PM'], 'Timestamp<MILLISECOND>', [day('2024-01-31T00:00'), day('2024-01-31T13:05')]],
    [['2024-01-31T10:00:00.25+02:00'], 'Timestamp<MILLISECOND, UTC>', [day('2024-01-31T08:00:00.250')]],
  ])('%j is %s', async (fields, type, values) => {
    const { types, columns } = await read(`v,n\n${fields.map((field) => `${field},1\n`).join('')}`);
    expect([types.v, columns.v]).toEqual([type, values]);
  });

  test('a time keeps its nanoseconds', async () => {
    const table = await (await readCsv(file('t\n2024-01-31 10:00:00.123456789\n'), shared)).collect();
    expect([...table.getChild('t').data[0].values]).toEqual([1706695200123456789n]);
  });

  test('every double arrives bit for bit', async () => {
    const doubles = fc.oneof(
      fc.double(),
      fc.double({ min: -1e3, max: 1e3 }),
      fc.integer().map((n) => n / 997),
    );
    const values = fc.sample(doubles, { seed: 1, numRuns: 20_000 }).map((value) => value + 0);
    expect((await read(`v\n${values.join('\n')}`)).columns.v).toEqual(values);
  });

  test('dtype overrides inference, and refuses a value that it would change', async () => {
    const content = 'a,b\n007,1\n2.0,NA\n';
    expect((await read(content, { dtype: 'string' })).columns).toEqual({ a: ['007', '2.0'], b: ['1', 'NA'] });
    const chosen = await read(content, { dtype: { a: 'int32', b: 'boolean' } });
    expect(chosen.columns).toEqual({ a: [7, 2], b: [true, null] });
    await expect(read(`${content}2.5,0\n`, { dtype: { a: 'int32' } })).rejects.toThrow(/line 4: "2.5".*not int32/);
    const large = `a,b\n${'0.5,1\n'.repeat(30_000)}1.5e60,1\n`;
    await expect(read(large, { dtype: 'float32' })).rejects.toThrow(/line 30002: "1.5e60".*not float32/);
    await expect(read(content, { dtype: { c: 'int32' } })).rejects.toThrow(/no column "c"/);
  });
});

describe('partitions', () => {
  test('types that show late, and a column that begins empty, give one schema and the same values', async () => {
    const rows = range(12_000).map((row) =>
      row < 11_990 ? `${row},,${row},${row}` : `${row}.5,${row},A${row},0${row}`,
    );
    const path = file(`fraction,empty,text,zeros\n${rows.join('\n')}\n`);
    for (const partitions of [1, 3, 16]) {
      const { types, columns } = await load(readCsv, path, { partitions });
      expect(types).toEqual({ fraction: 'Float64', empty: 'Int32', text: 'Utf8', zeros: 'Utf8' });
      const again = range(12_000).map((row) =>
        Object.values(columns)
          .map((values) => values[row] ?? '')
          .join(),
      );
      expect(again).toEqual(rows);
    }
  });

  test('a cut at every byte leaves quoted line breaks and wide characters whole', async () => {
    const content = 'a,b\r\n"x\r\ny,",é\r\n"""\n",5" 糕\r\n\r\n😀, "\n1,2\n"\r\n';
    const { columns } = await read(content, { partitions: Buffer.byteLength(content) });
    expect(columns).toEqual({ a: ['x\r\ny,', '"\n', '😀'], b: ['é', '5" 糕', '\n1,2\n'] });
  });

  test('any quoted text survives any number of partitions', async () => {
    const text = fc.string({ unit: fc.constantFrom(...'a,;"\\\n\r\t é'), maxLength: 8 });
    const table = fc.array(fc.tuple(text, text), { minLength: 1 });
    const property = fc.asyncProperty(
      table,
      fc.integer({ min: 1, max: 7 }),
      fc.boolean(),
      async (rows, partitions, doubled) => {
        const escaped = (field) => (doubled ? field.replaceAll('"', '""') : field.replace(/["\\]/g, '\\$&'));
        const content = `a,b\n${rows.map((row) => row.map((field) => `"${escaped(field)}"`).join()).join('\r\n')}`;
        const { columns } = await read(content, {
          partitions,
          header: true,
          dtype: 'string',
          escape: doubled ? '"' : '\\',
        });
        expect(columns.a.map((a, row) => [a, columns.b[row]])).toEqual(rows);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 25 });
  });

  test('a cut inside a long quoted field that looks like rows gives the same partitions as any other', async () => {
    const inner = '7,seven\n'.repeat(40_000);
    const rows = [...range(20_000).map(() => [1, 'one']), [2, inner], ...range(20_000).map(() => [3, 'three'])];
    const content = `n,text\n${rows.map(([n, text]) => (n === 2 ? `2,"${text}"\n` : `${n},${text}\n`)).join('')}`;
    const shards = await readCsv(file(content), { ...shared, partitions: 2, skipMalformed: true });
    const { columns } = await contentOf(shards);
    expect(shards.lineage.sizes).toEqual([20_001, 20_000]);
    expect([columns.n, columns.text]).toEqual([rows.map(([n]) => n), rows.map(([, text]) => text)]);
  });

  test('rows that straddle the reads of a large partition stay whole', async () => {
    const texts = range(30).map((row) => `é"\r\n${row}`.repeat(row === 20 ? 600_000 : 15_000));
    const content = `n,text\r\n${texts.map((text, row) => `${row},"${text.replaceAll('"', '""')}"`).join('\r\n')}`;
    const { columns } = await read(content, { partitions: 1 });
    expect([columns.n, columns.text.map((text, row) => text === texts[row])]).toEqual([
      range(30),
      texts.map(() => true),
    ]);
  });

  test('the default count depends on the data alone', async () => {
    const counts = async (rows) => (await readCsv(file(`n\n${range(rows).join('\n')}`), shared)).lineage.sizes.length;
    expect([await counts(3), await counts(1000)]).toEqual([1, 8]);
  });
});

describe('malformed rows', () => {
  const content = `a,b\n1,"x\ny"\n\n${'2,z\n'.repeat(50)}3\n4,z\n5,z,z\n`;

  test.each([1, 5])('the first is reported with its file and line at %i partitions', async (partitions) => {
    await expect(read(content, { partitions })).rejects.toThrow(
      /data.csv, line 55: the row "3" has fewer.*skipMalformed/,
    );
  });

  test('of several in different partitions, the one that stands first is reported', async () => {
    const rows = range(60_000).map((row) => (row === 29_990 || row === 30_010 ? '3' : '1,2'));
    await expect(read(`a,b\n${rows.join('\n')}`.replaceAll('1,2', '10,200'), { partitions: 2 })).rejects.toThrow(
      /line 29992/,
    );
  });

  test('text after a closing quote is malformed, and can be skipped unless the quotes span lines', async () => {
    const options = { header: true, skipMalformed: true };
    expect((await read('a,b\n1,x\n2,"y" z\n3,"y" "z"\n4,w\n', options)).columns.a).toEqual([1, 4]);
    await expect(read('a,b\n1,x\n2,"y\n3,"z"\n4,w\n', options)).rejects.toThrow(/line 3.*quote/);
  });

  test('an escape is dropped, whatever follows it', async () => {
    const { columns } = await read('n,path\n1,"C:\\data \\"x\\" \\\\"', { escape: '\\' });
    expect(columns.path).toEqual(['C:data "x" \\']);
  });

  test('they are skipped on request, and counted', async () => {
    const warnings = [];
    const options = { ...shared, skipMalformed: true, onWarning: (warning) => warnings.push(warning) };
    expect(await (await readCsv(file(content), options)).count()).toBe(52);
    expect(warnings).toEqual([{ skippedRows: 2, message: expect.stringMatching(/2 malformed rows.*line 55/) }]);
  });

  test('a quote that is never closed is refused even then, because it hides the rows below', async () => {
    await expect(read('a,b\n1,2\n3,"x\n4,y\n5,z\n', { skipMalformed: true })).rejects.toThrow(/line 3.*quote/);
  });

  test('too many columns and too long a row are refused', async () => {
    await expect(read(`${range(5000).map((index) => `c${index}`)}\n`)).rejects.toThrow(/more than 4096 columns/);
    await expect(read(`a,b\n${'1,2\n'.repeat(20)}3,${'x'.repeat(17 * 2 ** 20)}\n`)).rejects.toThrow(/line 22.*16 MiB/);
  });
});

describe('several files', () => {
  test('a folder, a glob and a list are read in name order, with columns matched by name', async () => {
    const root = folder({
      'b.csv.gz': gzipSync('y;x\n4,5;3\n'),
      'a.csv': 'x,y\n1,2\n',
      'c.TSV': 'x\tz\n5\tq\n',
      _SUCCESS: '',
      'notes.md': 'hi',
    });
    for (const paths of [root, `${root}/[a-c].*`, ['c.TSV', 'a.csv', 'b.csv.gz'].map((name) => `${root}/${name}`)]) {
      const { columns, warnings } = await load(readCsv, paths);
      expect(columns).toEqual({ x: [1, 3, 5], y: [2, 4.5, null], z: [null, null, 'q'] });
      expect(warnings).toEqual([expect.stringMatching(/a.csv lacks "z"/)]);
    }
  });

  test('columns are chosen and ordered by name, and an unknown one lists the real ones', async () => {
    expect(Object.keys((await read('x,y,z\n1,2,3\n', { columns: ['z', 'x'] })).types)).toEqual(['z', 'x']);
    await expect(read('x,y\n1,2\n', { columns: ['w'] })).rejects.toThrow(/no column "w".*"x", "y"/);
  });

  test('a bad path, option or gzip file is named', async () => {
    const root = folder({ 'sales.csv': 'a\n1\n', 'cut.csv.gz': gzipSync('a\n1\n').subarray(0, 15) });
    await expect(readCsv(`${root}/sale.csv`, shared)).rejects.toThrow(/sale.csv.*Did you mean .*sales.csv/);
    await expect(readCsv(`${root}/*.txt`, shared)).rejects.toThrow(/no file matches .*\*.txt/);
    await expect(readCsv(`${root}/cut.csv.gz`, shared)).rejects.toThrow(/cut.csv.gz is not a whole gzip file/);
    await expect(readCsv(root, { nullValue: [] } as never)).rejects.toThrow(/Did you mean "nullValues"/);
  });
});
