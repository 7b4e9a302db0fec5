import { hashSafeInteger } from '../features/hash.ts';
import { imageRenderer } from '../features/images/steps.ts';
import type { CursorOptions, FeedData, RowTargets } from './contract.ts';
import type { RecordLayout, Records, TensorLayout } from './layout.ts';

/** Up to this many values, a loop is faster than creating the subarray that `set` needs. */
const SHORT_ROW = 24;

const group = new Float64Array(1);
const groupWords = new Int32Array(group.buffer);

/** Copies single records to a batch's tensors. This runs for every row of every step, and allocates nothing. */
export class Unpacker {
  readonly #layout: RecordLayout;
  readonly #inputs: readonly TensorCopy[];
  readonly #labels: readonly TensorCopy[];

  constructor(layout: RecordLayout, { augment }: CursorOptions) {
    const epochHash = augment && hashSafeInteger(hashSafeInteger(0, augment.seed), augment.epoch);
    this.#layout = layout;
    this.#inputs = layout.inputs.map((tensor) => tensorCopy(tensor, epochHash));
    this.#labels = layout.labels.map((tensor) => tensorCopy(tensor, epochHash));
  }

  /** `row` is the record's index among the rows of all partitions. */
  copy(records: Records, record: number, row: number, targets: RowTargets, targetRow: number): void {
    const { words, weightAt, groupsAt } = this.#layout;
    const word = record * words;
    for (let i = 0; i < this.#inputs.length; i++) this.#inputs[i](records, word, targets.inputs[i], targetRow, row);
    for (let i = 0; i < this.#labels.length; i++) this.#labels[i](records, word, targets.labels[i], targetRow, row);
    const { weights, groups } = targets;
    if (weights) weights[targetRow] = weightAt === undefined ? 1 : records.float32[word + weightAt];
    if (!groups) return;
    for (let i = 0; i < groupsAt.length; i++) {
      groupWords[0] = records.int32[word + groupsAt[i]];
      groupWords[1] = records.int32[word + groupsAt[i] + 1];
      groups[i][targetRow] = group[0];
    }
  }
}

type TensorCopy = (records: Records, word: number, target: FeedData, targetRow: number, row: number) => void;

export function tensorCopy(
  { width, at, storage, stored, hot, image }: TensorLayout,
  epochHash: number | undefined,
): TensorCopy {
  if (image) {
    const render = imageRenderer(image);
    return ({ uint8 }, word, target, targetRow, row) =>
      render(
        uint8,
        (word + at) * 4,
        target,
        targetRow * width,
        epochHash === undefined ? undefined : hashSafeInteger(epochHash, row),
      );
  }
  const perWord = storage === 'uint8' ? 4 : 1;
  return (records, word, target, targetRow) => {
    const values = storage === 'float32' ? records.float32 : storage === 'int32' ? records.int32 : records.uint8;
    const from = (word + at) * perWord;
    const to = targetRow * width;
    if (stored > SHORT_ROW) target.set(values.subarray(from, from + stored), to);
    else for (let i = 0; i < stored; i++) target[to + i] = values[from + i];
    if (hot === 0) return;
    target.fill(0, to + stored, to + width);
    for (let i = 0; i < hot; i++) target[to + records.int32[from + stored + i]] = 1;
  };
}
