import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { trainedEncoder } from '../../../src/estimator/encoder-record.ts';
import { Estimator, readJson, StringIndexer, TabularEncoder } from '../../../src/index.ts';
import { contentOf } from './files.ts';
import { estimatorFor, linearModel, predictions, useModels } from './trained.ts';

const { shared, folder, file, csv, from, modelOf } = useModels();
const columnsOf = async (data) => (await contentOf(await data)).columns;
const json = (content, options) => readJson(file(content, 'data.jsonl'), { ...shared, ...options });
const fixture = (name) => fileURLToPath(new URL(`../../fixtures/reading/${name}`, import.meta.url));

describe('text keeps its meaning', () => {
  test('beside a marker in another column', async () => {
    const like = await modelOf(csv('age,cover,y\n38,Basic,50\n40,None,1\n50,Full,98\n'));
    const [expected] = await predictions(like, from([{ age: 40, cover: 'None' }]));
    for (const options of [{}, { like }]) {
      for (const neighbour of ['', '41,Basic', 'None,Basic']) {
        expect((await predictions(like, csv(`age,cover\n40,None\n${neighbour}`, options)))[0]).toBe(expected);
      }
    }
  });

  test.each([
    ['1.10', '1.1'],
    ['1e3', '1000'],
    ['TRUE', 'True'],
    ['2024-01-05', '5 Jan 2024'],
  ])('%s is not %s, and is refused once a reader has converted it', async (one, other) => {
    const like = await modelOf(csv(`v,y\n${one},1\n${other},2\nbeta,3\n`));
    const expected = await predictions(like, from({ v: [one, other] }));
    expect(expected[0]).not.toBe(expected[1]);
    expect(await predictions(like, csv(`v\n${one}\n${other}\n`, { like }))).toEqual(expected);
    await expect(predictions(like, csv(`v\n${one}\n`))).rejects.toThrow(
      /"v" has 1 value .*several ways.*like: estimator/,
    );
  });

  test('a StringIndexer refuses such a number too', async () => {
    const indexer = await StringIndexer.fit(await from({ v: ['1.10', '1.1'] }), { cols: ['v'] });
    await expect(indexer.transform(await from({ v: [1.1] }))).rejects.toThrow(/"v".*several ways/);
  });

  test.each(['None', 'NA'])('the category %s is refused once a reader has made it null', async (marker) => {
    const like = await modelOf(csv(`y,v\n0,XX\n1,1\n2,${marker}\n`));
    const content = `n,v\n1,${marker}\n2,2\n`;
    expect((await columnsOf(csv(content, { like }))).v[0]).toBe(marker);
    await expect(predictions(like, csv(content))).rejects.toThrow(`In column "v" the reader took "${marker}"`);
    const filled = (await csv(`n,v\nNA,${marker}\nNone,XX\n3,other\n`, { legacyMarkers: true })).fillNulls({
      v: marker,
    });
    expect((await predictions(like, filled))[0]).toBe((await predictions(like, csv(content, { like })))[0]);
  });

  test('dates in JSON stay text if they were categories', async () => {
    const like = await modelOf(from({ v: ['2024-01-05', 'never'], y: [1, 2] }));
    expect(await columnsOf(json('{"v":"2024-01-05"}', { like }))).toEqual({ v: ['2024-01-05'] });
  });
});

describe('the decimal mark and date order are remembered', () => {
  const german = 'x;day;y\n1,5;25/01/2024;1\n2000,25;03/04/2024;2\n7,0;28/12/2024;4\n';
  const american = 'x,day,y\n1.5,01/25/2024,1\n"2,000.25",04/03/2024,2\n7.0,12/28/2024,4\n';
  const [february, january] = [Date.UTC(2024, 1, 1), Date.UTC(2024, 0, 2)];

  test.each([
    [german, 'x;day\n1,234;01/02/2024', 1.234, february],
    [german, 'x;day\n1.234;01/02/24', 1234, february],
    [german, 'x\tday\n1,234\t01.02.2024', 1.234, february],
    [german, 'x,day\n1.234,2024-02-01', 1.234, february],
    [american, 'x,day\n"1,234",01/02/2024', 1234, january],
    [american, 'x;day\n1,5;25.01.2024', 1.5, Date.UTC(2024, 0, 25)],
  ])('case %#', async (training, content, x, day) => {
    const like = await modelOf(csv(training));
    expect(await columnsOf(csv(content, { like }))).toEqual({ x: [x], day: [day] });
  });

  test.each([
    [german, 'x;day\n1,234;2024-01-01\n2.5;2024-01-01', /line 2: "1,234".*decimal: '\.'/],
    [german, 'x;day\n1;01/02/2024\n2;12/25/2024', /line 2: "01\/02\/2024".*dateOrder/],
    [german, 'x;day\n1;01/02/24\n2;12/25/24', /line 2: "01\/02\/24".*dateOrder/],
    [german, 'x\tday\n1.234\t2024-01-01', /"1.234".*decimal/],
    [american, 'x;day\n1,234;2024-01-01', /"1,234".*decimal/],
    [american, 'x,day\n1,01.02.2024', /"01.02.2024".*dateOrder/],
    [american, 'x,day\n1,2024-01-01\n$5,2024-01-01', /line 3: "\$5" in column "x" is not a number.*nullValues/],
    [american, 'x,day\n1,45321', /"45321" in column "day" is not a date/],
  ])('and doubt is refused, case %#', async (training, content, message) => {
    await expect(csv(content, { like: await modelOf(csv(training)) })).rejects.toThrow(message);
  });

  test('options win', async () => {
    const options = { like: await modelOf(csv(german)), decimal: '.', dateOrder: 'mdy' };
    expect(await columnsOf(csv('x;day\n1,234;01/02/2024', options))).toEqual({ x: [1234], day: [january] });
  });

  test('through operations, a save and a load, and in JSON', async () => {
    const [train] = await (await (await csv(german)).sortValues('x')).randomSplit([1, 1e-9], { seed: 1 });
    const dir = folder();
    await (await modelOf(train.filter(() => true))).save(dir);
    const like = await Estimator.load(dir);
    const content = '{"x":"1,234","day":"01/02/2024"}\n{"x":"NA"}';
    expect(await columnsOf(json(content, { like }))).toEqual({ x: [1.234, null], day: [february, null] });
    expect((await columnsOf(json('{"x":1.234}', { like }))).x).toEqual([1.234]);
  });

  test('by an estimator without an encoder', async () => {
    const estimator = Estimator.fromModel({ model: linearModel(1), loss: 'meanSquaredError' });
    await expect(csv(german, { like: estimator })).rejects.toThrow(/"like".*has not been fitted/);
    await expect(csv(german, { like: {} })).rejects.toThrow(/"like".*an Estimator or a TabularEncoder/);
    await estimator.fit(await csv(german), { featureCols: ['x'], labelCols: ['y'], epochs: 1, verbose: false });
    const dir = folder();
    await estimator.save(dir);
    const like = await Estimator.load(dir);
    expect(await columnsOf(csv('x;day\n1,234;01/02/2024', { like }))).toEqual({ x: [1.234], day: [february] });
  });
});

describe('types and names', () => {
  test('whole numbers and dates widen, an empty column keeps its type, and the label may be anything', async () => {
    const like = await modelOf(csv('n,x,day,y\n1,0.5,2024-01-01,1\n2,1.5,2024-02-01,2\n'));
    const { types } = await contentOf(await csv('n,x,day,y\n1.5,,2024-01-01 10:00,unknown\n', { like }));
    expect(types).toEqual({ n: 'Float64', x: 'Float64', day: 'Timestamp<MILLISECOND>', y: 'Utf8' });
  });

  test('a file without a header takes the names of training, with or without the label', async () => {
    const like = await modelOf(csv('1,5,a\n2,6,b\n', { names: ['x', 'y', 'c'] }));
    expect(await columnsOf(csv('3,1.10\n', { like }))).toEqual({ x: [3], c: ['1.10'] });
    expect(await columnsOf(csv('3,7,a\n4,8,b\n', { like }))).toEqual({ x: [3, 4], y: [7, 8], c: ['a', 'b'] });
  });

  test('words above numbers in text columns are data, not units', async () => {
    const like = await modelOf(csv('a,b,y\nx,x,1\n1,1,2\nz,z,3\n'));
    expect(await columnsOf(csv('a,b\nx,z\n1,1\n1,1\n', { like }))).toEqual({ a: ['x', '1', '1'], b: ['z', '1', '1'] });
  });
});

describe('data that was typed another way', () => {
  const training = 'n,ok,day,user_id,y\n1.5,true,2024-01-10,7,1\n4,false,2024-03-01,8,2\n-200,true,,7,4\n';

  test('is converted value by value', async () => {
    const model = await modelOf(csv(training, { nullValues: ['-200', 'n/a'] }));
    const typed = { n: [2.5, null, null], ok: [true, false, null], user_id: [7, 8, null] };
    const day = [new Date('2024-01-20'), new Date('2024-01-20T08:00Z'), null];
    const expected = await predictions(model, from({ ...typed, day }));
    const text = {
      n: ['2.50', '-200.0', 'n/a'],
      ok: ['TRUE', '0', ''],
      user_id: ['7.0', ' 8', 'nobody'],
      day: ['2024-01-20', '2024-01-20T10:00:00+02:00', 'n/a'],
    };
    expect(new Set(expected).size).toBe(3);
    expect(await predictions(model, from(text))).toEqual(expected);
    expect(await predictions(model, from({ ...typed, day, n: [2.5, -200, null] }))).toEqual(expected);
  });

  test.each([
    [{ day: 'soon' }, /"day" has 1 text value where the fitted data had dates: "soon"/],
    [{ day: '01/02/2024' }, /"day" has 1 text value that can be read in two ways.*2024-01-31/],
    [{ day: 1705708800000 }, /"day" holds numbers, but the encoder was fitted on dates/],
    [{ n: '1,234' }, /"n" has 1 text value that can be read in two ways/],
    [{ n: '0x10' }, /"n" has 1 text value where the fitted data had numbers/],
  ])('or else refused: %j', async (cells, message) => {
    const row = { n: 1, ok: true, user_id: 7, day: '2024-01-20', ...cells };
    await expect(predictions(await modelOf(csv(training)), from([row]))).rejects.toThrow(message);
  });

  test('a class label is converted too', async () => {
    const encoder = await TabularEncoder.fit(await from({ x: [1, 2], y: [true, false] }), { labelCol: 'y' });
    expect((await columnsOf(encoder.transform(await from({ x: [1, 2], y: ['TRUE', '0'] })))).y).toEqual([1, 0]);
  });

  test('a marker that an operation put back is a value', async () => {
    const data = await (await csv('x,y\n0,1\n4,2\n8,3\n', { nullValues: ['0'] })).fillNulls({ x: 0 });
    const encoder = await TabularEncoder.fit(data, { labelCol: 'y', task: 'regression' });
    expect((await columnsOf(encoder.transform(data))).features).toEqual([[-1], [0], [1]]);
  });
});

describe('stored encoders', () => {
  const expected = JSON.parse(readFileSync(fixture('features.json'), 'utf8'));
  const featuresOf = async (encoder, data) => (await columnsOf(encoder.transform(await data))).features;

  test.each(['encoder-v1.json', 'encoder-v2.json'])('%s gives the features of version 1', async (name) => {
    const like = await TabularEncoder.load(fixture(name));
    const [header, ...rows] = readFileSync(fixture('train.csv'), 'utf8').trim().split('\n');
    expect(await featuresOf(like, csv([header, ...rows].join('\n'), { like, nullValues: ['-200'] }))).toEqual(expected);
    expect(await featuresOf(like, csv(`${header}\n${rows[0]}`, { like }))).toEqual([expected[0]]);
  });

  test('a checkpoint of the first release finds its encoder, which took None in text for missing', async () => {
    const released = readFileSync(fixture('markers-v1.json'), 'utf8').trim();
    const { encoder } = await modelOf(csv(readFileSync(fixture('markers.csv'))), { excludeCols: ['region'] });
    expect(encoder.featureNames).toContain('cover=None');
    const found = trainedEncoder({ encoder: createHash('sha256').update(released).digest('hex') }, encoder);
    expect(found.toJSON().features).toEqual(JSON.parse(released).features);
  });

  test('version 2 has the reading, and is otherwise what version 1 fitted', async () => {
    const data = csv(readFileSync(fixture('train.csv')), { nullValues: ['-200'] });
    const { reading, ...fitted } = (await modelOf(data)).encoder.toJSON();
    expect(JSON.stringify({ ...fitted, version: 1 })).toBe(
      JSON.stringify(JSON.parse(readFileSync(fixture('encoder-v1.json'), 'utf8'))),
    );
    const like = estimatorFor(await TabularEncoder.load(fixture('encoder-v2.json')));
    expect(like.encoder.toJSON().reading).toEqual(reading);
    const { x, day } = await columnsOf(csv('x;day\n1,234;01/02/2024\n-200,0;', { like }));
    expect({ x, day }).toEqual({ x: [1.234, null], day: [Date.UTC(2024, 1, 1), null] });
  });
});
