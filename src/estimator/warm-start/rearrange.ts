/** Moves a stored weight's values to the new positions of their slots, ids and classes. */
import type { Slot } from '../../../shards/features/meanings.ts';
import type { WeightAxis } from '../../compiler/axes/follow.ts';
import { lengthOfRun, type Run } from '../../compiler/axes/layout.ts';
import { type Change, FRESH, ZERO } from './changes.ts';
import type { StoredWeight } from './stored.ts';

/** A model may split an input by the encoder's sections, or by columns. */
const GROUPINGS: readonly ((slot: Slot) => string | undefined)[] = [({ section }) => section, ({ column }) => column];

const upTo = (count: number, from = 0): number[] => Array.from({ length: count }, (_, index) => from + index);

export function changesOn(axis: WeightAxis | undefined): Change[] {
  return axis?.layout.flatMap(({ domain }) => (domain && !(domain as Change).isSame ? [domain as Change] : [])) ?? [];
}

/** The indices of the stored members that correspond to this run. */
function storedMembers({ from, count }: Run, { before, size, slots }: Change): number[] | undefined {
  if (count === size) return upTo(before.length);
  if (!slots) return undefined;
  for (const groupOf of GROUPINGS) {
    const groups = new Set(slots.now.slice(from, from + count).map(groupOf));
    const within = (list: readonly Slot[]): number[] =>
      upTo(list.length).filter((index) => groups.has(groupOf(list[index])));
    if (within(slots.now).length === count) return within(slots.before);
  }
  return undefined;
}

/** For each index along the axis, the stored index to copy from, or a sentinel. */
function sourcesAlong(
  { layout, isTable, meetsOffset }: WeightAxis,
  storedLength: number,
  variantOf: (change: Change) => Change,
): number[] | undefined {
  const sources: number[] = [];
  let start = 0;
  for (const run of layout) {
    const { from, count, repeat } = run;
    const change = run.domain && variantOf(run.domain as Change);
    if (!change || change.isSame) {
      const isSpare = isTable && !change && run === layout.at(-1);
      for (let i = 0; i < lengthOfRun(run); i++) sources.push(isSpare ? FRESH : start++);
      continue;
    }
    const members = storedMembers(run, change);
    if (!members) return undefined;
    const places = new Map(members.map((member, place) => [member, place]));
    for (const source of change.sources.subarray(from, from + count)) {
      const place = places.get(source);
      const unknown = source === ZERO || meetsOffset ? ZERO : FRESH;
      for (let i = 0; i < repeat; i++) sources.push(place === undefined ? unknown : start + place * repeat + i);
    }
    start += members.length * repeat;
  }
  return start === storedLength || (isTable && start < storedLength) ? sources : undefined;
}

/** A copy of `own` with the stored values moved in, or undefined if the stored shape does not match its encoder. */
export function rearranged(
  own: Float32Array,
  shape: readonly number[],
  axes: readonly (WeightAxis | undefined)[],
  stored: StoredWeight,
): Float32Array | undefined {
  if (stored.shape.length !== shape.length) return undefined;
  const sourcesByAxis: number[][] = [];
  for (const [index, length] of stored.shape.entries()) {
    const axis = axes[index];
    const sources =
      axis && changesOn(axis).length > 0
        ? (sourcesAlong(axis, length, (change) => change) ??
          sourcesAlong(axis, length, (change) => change.fromOneUnit ?? change))
        : length === shape[index] && upTo(length);
    if (!sources || sources.every((source) => source < 0)) return undefined;
    sourcesByAxis.push(sources);
  }
  const values = own.slice();
  const fill = (axis: number, to: number, from: number): void => {
    if (axis === shape.length) {
      if (from !== FRESH) values[to] = from === ZERO ? 0 : stored.values[from];
      return;
    }
    for (let place = 0; place < shape[axis]; place++) {
      const source = sourcesByAxis[axis][place];
      const next = from < 0 || source < 0 ? Math.min(from, source) : from * stored.shape[axis] + source;
      fill(axis + 1, to * shape[axis] + place, next);
    }
  };
  fill(0, 0, 0);
  return values;
}
