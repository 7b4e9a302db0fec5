import { TabularEncoder, XShards } from 'shardfit';
import { expect, test } from 'vitest';
import { useClusters } from '../../estimator/support.ts';

const clusterOf = useClusters();
const shardsOf = async (columns, partitions = 2) => {
  const names = Object.keys(columns);
  const rows = columns[names[0]].map((_, row) => Object.fromEntries(names.map((name) => [name, columns[name][row]])));
  return XShards.from(rows, { cluster: await clusterOf(1), partitions });
};
const OLD = { size: [1, 2, 3, 6], colour: ['red', 'red', 'blue', 'green'], zip: [7, 7, 8, 9], y: [2, 10, 2, 10] };
const fit = async (options) =>
  TabularEncoder.fit(await shardsOf(OLD), { labelCol: 'y', categoricalCols: ['zip'], onWarning() {}, ...options });
const vocabularyOf = (encoder, name) => encoder.toJSON().features.find(({ column }) => column === name).vocabulary;

test('new categories follow the old, the most frequent first, and all else stays', async () => {
  const encoder = await fit({ embed: ['zip'] });
  const before = encoder.toJSON();
  const later = {
    size: [50, null, 70, 80, 90],
    colour: ['pink', 'teal', 'green', 'teal', null],
    zip: [9, 9, 3, null, 9],
    y: [10, 3, 3, 10, 10],
  };
  const extended = await encoder.extend(await shardsOf(later));
  expect(encoder.toJSON()).toEqual(before);
  const [size, colour, zip] = before.features;
  expect(extended.toJSON()).toEqual({
    ...before,
    features: [
      size,
      { ...colour, vocabulary: ['red', 'blue', 'green', 'teal', 'pink'] },
      { ...zip, vocabulary: ['7', '8', '9', '3'] },
    ],
    label: { ...before.label, classes: ['2', '3', '10'], counts: [2, 2, 5] },
  });
  expect((await encoder.extend(await shardsOf(later, 5))).toJSON()).toEqual(extended.toJSON());
  expect(TabularEncoder.fromJSON(extended.toJSON()).inputs).toEqual(extended.inputs);
});

test('a value in another spelling is no new category, and the label may be absent', async () => {
  const encoder = await fit();
  const extended = await encoder.extend(
    await shardsOf({ size: OLD.size, colour: OLD.colour, zip: ['7.0', '12.0', '12', ' '] }),
  );
  expect(vocabularyOf(extended, 'zip')).toEqual(['7', '8', '9', '12']);
  expect(extended.classCounts).toEqual(encoder.classCounts);
});

test('a column at its limit stays there, and says so, until the limit is raised', async () => {
  const encoder = await fit({ maxCategories: 2, featureCols: ['colour'], categoricalCols: [] });
  const later = await shardsOf({ colour: ['teal', 'teal', 'green'] });
  const warnings = [];
  const onWarning = ({ message }) => warnings.push(message);
  expect(vocabularyOf(await encoder.extend(later, { onWarning }), 'colour')).toEqual(['red', 'blue']);
  expect(vocabularyOf(await encoder.extend(later, { onWarning, maxCategories: 1 }), 'colour')).toEqual(['red', 'blue']);
  expect(vocabularyOf(await encoder.extend(later, { onWarning, maxCategories: 4 }), 'colour')).toEqual([
    'red',
    'blue',
    'teal',
    'green',
  ]);
  expect(warnings).toEqual(
    Array(2).fill(expect.stringMatching(/"colour" is at its limit of 2 categories, so "teal", "green"/)),
  );
});

test('data that does not suit the encoder is refused by name', async () => {
  const encoder = await fit();
  const { colour: _colour, ...others } = OLD;
  await expect(encoder.extend(await shardsOf(others))).rejects.toThrow('"colour"');
  await expect(encoder.extend(await shardsOf({ ...OLD, y: ['2', 'many', '2', '10'] }))).rejects.toThrow(
    '"y" has "many"',
  );
  await expect(encoder.extend(shardsOf(OLD))).rejects.toThrow('Await it first');
  await expect(encoder.extend(await shardsOf(OLD), { maxCategory: 3 })).rejects.toThrow('maxCategories');
});
