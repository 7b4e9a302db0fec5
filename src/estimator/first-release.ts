/** Reconstructs the encoder that release 0.1 would have fitted, for programs and checkpoints written with it. */
import type { LayersModel } from '@tensorflow/tfjs';
import { type FeatureDecision, sortDecisions } from '../../shards/features/tabular/fit-features.ts';
import type { TabularState } from '../../shards/features/tabular/state.ts';
import { TabularEncoder } from '../../shards/features/tabular-encoder.ts';

/** Each list column doubles the number of candidate encoders. */
const MAX_GUESSES = 256;

/** The version 1 encoder that satisfies `isSought`. Only an encoder fitted in this process has candidates. */
export function version1Of(
  given: TabularEncoder,
  isSought: (state: TabularState) => boolean,
): TabularEncoder | undefined {
  if (!given.version1) return undefined;
  let guesses: FeatureDecision[][] = [[]];
  for (const options of given.version1) {
    if (options.length === 1) for (const guess of guesses) guess.push(options[0]);
    else {
      // Trim from the middle, to keep the two extremes: every list column used, and none.
      const all = guesses.flatMap((guess) => options.map((option) => [...guess, option]));
      guesses = all.toSpliced(MAX_GUESSES / 2, all.length - MAX_GUESSES);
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

/** Returns `given`, unless the model's inputs match only the encoder that release 0.1 would have fitted. */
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
