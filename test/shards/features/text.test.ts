import fc from 'fast-check';
import { TabularEncoder } from 'shardfit';
import { expect, test } from 'vitest';
import { tokenHashes } from '../../../shards/features/tabular/text.ts';
import { randomSource } from '../../estimator/support.ts';
import { useShards, valuesOf } from './harness.ts';

const shardsOf = useShards();
const fit = async (data, options) =>
  TabularEncoder.fit(await data, { labelCol: 'y', text: true, onWarning() {}, ...options });
const tokens = (text, most = 512) => [...tokenHashes(text, most)];

function table(count) {
  const random = randomSource(5);
  const spell = (letters, length) =>
    Array.from({ length }, () => letters[Math.floor(random() * letters.length)]).join('');
  const words = (letters, length) => Array.from({ length }, () => spell(letters, 5)).join(' ');
  return Array.from({ length: count }, (_, row) => ({
    review: row % 10 === 0 ? null : words('abcdefghijklmnop', 6),
    russian: words('абвгдежз', 4),
    chinese: spell('的一是不了人我在有他', 12),
    thai: spell('กขคงจฉชซ', 30),
    uuid: [8, 4, 4, 4, 12].map((length) => spell('0123456789abcdef', length)).join('-'),
    mail: `${spell('abcdef', 6)}.${spell('abcdef', 6)}@mail.example.org`,
    code: `AB ${row} X${row} 7`,
    answer: `neither agree nor disagree ${'very '.repeat(row % 25)}`,
    size: random(),
    y: row % 2,
  }));
}

test('free text in any script becomes an input, and ids, codes and categories do not', async () => {
  const data = await shardsOf(table(200));
  const encoder = await fit(data, { embed: ['answer'], bins: true });
  expect(encoder.inputs.map(({ name }) => name).join(' ')).toBe('features bins answer review russian chinese thai');
  expect(encoder.ignoredCols.map(({ column }) => column)).toEqual(['uuid', 'mail', 'code']);
  // Six words of five letters have five 3-grams and four 4-grams each.
  expect(encoder.inputs[3]).toEqual({ name: 'review', shape: [64], dtype: 'int32', vocabularySize: 8192 });
  expect((await fit(data)).featureNames).toContain('answer (other)');
  expect((await fit(data, { text: ['mail'] })).inputs.map(({ name }) => name)).toEqual(['features', 'mail']);
});

test('without the option, the warning names it for free text only', async () => {
  const messages = [];
  const data = await shardsOf(table(60));
  const onWarning = ({ message }) => messages.push(message);
  await fit(data, { text: undefined, excludeCols: ['russian', 'chinese', 'thai'], onWarning });
  await fit(data, { onWarning });
  expect(messages).toEqual([
    expect.stringContaining('To learn from the words in "review", give `text: true`.'),
    expect.not.stringContaining('text: true'),
  ]);
});

test('the input is sized alike at any partitioning', async () => {
  const rows = table(5000).map(({ review, y }, row) => ({ review: review?.slice(0, 18 + (row % 17)) ?? null, y }));
  const [whole, cut] = await Promise.all([1, 5].map((count) => fit(shardsOf(rows, count))));
  expect(whole.inputs).toEqual([{ name: 'review', shape: [56], dtype: 'int32', vocabularySize: 32768 }]);
  expect(cut.toJSON()).toEqual(whole.toJSON());
});

test('a row has its distinct words, then their n-grams, then padding', async () => {
  const encoder = await fit(shardsOf(table(50)), { featureCols: ['review'] });
  const texts = ['Cat, dog; CAT a', 'cat', 'dog', 'a', 'cats', null, ' ?! '];
  const rows = await valuesOf(encoder.transform(await shardsOf(texts.map((review) => ({ review })))), 'review');
  const [all, cat, dog, a, cats, missing, wordless] = rows.map((ids) => ids.slice(0, ids.indexOf(0)));
  expect([cat.length, a.length, missing, wordless]).toEqual([6, 1, [], []]);
  expect(all).toEqual([cat[0], dog[0], a[0], ...cat.slice(1, 4), ...dog.slice(1, 4), ...cat.slice(4), ...dog.slice(4)]);
  expect(cats.filter((id) => cat.includes(id))).toEqual([cat[1], cat[2], cat[4]]);
  expect(rows[0].slice(all.length).every((id) => id === 0)).toBe(true);
});

test('texts without spaces share tokens where they share words', () => {
  const shared = (left, right) => tokens(left).filter((hash) => tokens(right).includes(hash)).length;
  expect([shared('我喜欢电影', '电影很长'), shared('我喜欢电影', '影电很长')]).toEqual([3, 2]);
  expect(shared('ฉันชอบอาหารไทย', 'ร้านอาหารปิด')).toBe(5);
});

test('a shorter input holds the start of a longer one', () => {
  const property = fc.property(fc.string({ unit: 'binary' }), fc.integer({ min: 1, max: 20 }), (text, most) => {
    expect(tokens(text, most)).toEqual(tokens(text).slice(0, most));
  });
  fc.assert(property, { seed: 1 });
});

test('only the start of a huge text is read', () => {
  expect(tokens(`${'spam '.repeat(2_000_000)}eggs`)).toEqual(tokens('spam '.repeat(10_000)));
  expect(tokens(`e${'\u0301\u0323'.repeat(1_000_000)}`)).toEqual(tokens('e'));
});

test('mistakes are named', async () => {
  const data = await shardsOf(table(30));
  await expect(fit(data, { text: ['size'] })).rejects.toThrow(/text: column "size" holds .*, but must hold text/);
  await expect(fit(data, { text: ['reviews'] })).rejects.toThrow('"review"');
  await expect(fit(data, { text: ['mail'], embed: ['mail'] })).rejects.toThrow('Remove it from one');
  await expect(fit(data, { text: ['mail'], excludeCols: ['mail'] })).rejects.toThrow('"mail" is in `text`, but');
});
