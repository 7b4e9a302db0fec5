/** The encoders that release 0.1 may have fitted where this one fitted another, for the programs and runs made with it. */
import type { LayersModel } from '@tensorflow/tfjs';
import { type FeatureDecision, sortDecisions } from '../../shards/features/tabular/fit-features.ts';
import type { TabularState } from '../../shards/features/tabular/state.ts';
import { TabularEncoder } from '../../shards/features/tabular-encoder.ts';

/** Each list column doubles the encoders that version 1 may have made. */
const MOST_GUESSES = 256;

/** The one that passes the test. Only an encoder that was fitted in this process knows of any. */
export function version1Of(
  given: TabularEncoder,
  isSought: (state: TabularState) => boolean,
): TabularEncoder | undefined {
  if (!given.version1) return undefined;
  let guesses: FeatureDecision[][] = [[]];
  for (const options of given.version1) {
    if (options.length === 1) for (const guess of guesses) guess.push(options[0]);
    else {
      // The two ends stay: all lists taken, and none.
      const all = guesses.flatMap((guess) => options.map((option) => [...guess, option]));
      guesses = all.toSpliced(MOST_GUESSES / 2, all.length - MOST_GUESSES);
    }
  }
  const { features, label, reading, hasNamedFeatures } = given.state;
  const found = guesses.map((decisions): TabularState => ({ label, ...sortDecisions(decisions) })).findLast(isSought);
  if (!found) return undefined;
  const kinds = new Map(features.map(({ column, kind }) => [column, kind]));
  const readAlike = [label, ...found.features.filter(({ column, kind }) => kinds.get(column) === kind)];
  const columns = new Set(readAlike.map(({ column }) => column));
  const inputs = reading?.inputs.filter(({ column }) => columns.has(column)) ?? [];
  return TabularEncoder.fromState({ ...found, hasNamedFeatures, reading: { ...reading, inputs } });
}

/** `given`, unless the model's inputs suit only what release 0.1 made of the same data. */
export function encoderFor(model: LayersModel, given: TabularEncoder): TabularEncoder {
  const suits = ({ inputs }: TabularEncoder): boolean =>
    inputs.length === model.inputs.length &&
    model.inputs.every(({ shape: [, ...shape] }, index) => {
      const size = shape.reduce<number>((product, length) => product * (length ?? 1), 1);
      return shape.includes(null) || size === inputs[index].shape[0];
    });
  if (suits(given)) return given;
  return version1Of(given, (state) => suits(TabularEncoder.fromState(state))) ?? given;
}

export function differingColumns(first: TabularEncoder, second: TabularEncoder): string[] {
  const [left, right] = [first, second].map(
    ({ state }) =>
      new Map(state.features.map((feature) => [feature.column, JSON.stringify({ ...feature, rareShare: undefined })])),
  );
  return [...new Set([...left.keys(), ...right.keys()])].filter((column) => left.get(column) !== right.get(column));
}
