/** Compares what two encoders give a model, by value. */
import { quoteAll } from '../../../shards/features/faults.ts';
import type { Meanings, Slot } from '../../../shards/features/meanings.ts';
import type { Domain } from '../../compiler/axes/layout.ts';

/** Sentinels among indices into the stored weights: keep the model's own value, or write 0. */
export const [FRESH, ZERO] = [-1, -2];

/** A standardised column is reported when the same value moves by more than this many deviations. */
const TOLERATED_SHIFT = 0.1;

export interface Unmatched {
  readonly name: string;
  readonly reason: string;
}

/** Maps an input's slots, a column's ids or the classes from the stored encoder to the current one. */
export class Change implements Domain {
  readonly name: string;
  readonly before: readonly string[];
  readonly now: readonly string[];
  /** For each member of `now`, its index in `before`, or a sentinel. */
  readonly sources: Int32Array;
  readonly isSame: boolean;
  /** For an input: the slots that `before` and `now` name. */
  slots?: { readonly before: readonly Slot[]; readonly now: readonly Slot[] };
  idsAt?: (slot: number) => Change | undefined;
  /** For classes: the mapping to use if the stored model scored its two classes with one output unit. */
  fromOneUnit?: Change;

  constructor(name: string, before: readonly string[], now: readonly string[]) {
    const places = new Map(before.map((member, index) => [member, index]));
    this.name = name;
    this.before = before;
    this.now = now;
    this.sources = Int32Array.from(now, (member, index) =>
      before[index] === member ? index : (places.get(member) ?? FRESH),
    );
    this.isSame = before.length === now.length && this.sources.every((source, index) => source === index);
  }

  get size(): number {
    return this.now.length;
  }
}

export interface Changes {
  readonly inputs: readonly Change[];
  readonly outputs: readonly (Change | undefined)[];
  /** The inputs, outputs and id lists that both encoders have, and that differ. */
  readonly changed: readonly Change[];
  readonly added: string[];
  readonly dropped: string[];
  readonly unmatched: Unmatched[];
}

const namesOf = (slots: readonly Slot[]): string[] => slots.map(({ name }) => name);

function inputChange(
  name: string,
  before: readonly Slot[],
  now: readonly Slot[],
  ids: Map<readonly string[], Change>,
): Change {
  const change = new Change(`the slots of input "${name}"`, namesOf(before), namesOf(now));
  for (const slot of now) {
    if (!slot.ids || ids.has(slot.ids)) continue;
    const idsBefore = before.find(({ column }) => column === slot.column)?.ids ?? [];
    ids.set(slot.ids, new Change(`the ids of column "${slot.column}"`, idsBefore, slot.ids));
  }
  change.slots = { before, now };
  change.idsAt = (slot) => now[slot].ids && ids.get(now[slot].ids);
  return change;
}

/** A single output unit is the second class's logit, with an implied logit of 0 for the first. */
function classChange(before: readonly string[], now: readonly string[], width: number): Change {
  const name = 'the classes';
  const asOneUnit = (classes: readonly string[]): readonly string[] =>
    classes.length === 2 ? [classes.join(' or ')] : classes;
  if (width === 1) return new Change(name, asOneUnit(before), asOneUnit(now));
  const change = new Change(name, before, now);
  if (before.length !== 2) return change;
  change.fromOneUnit = new Change(name, before.slice(1), now);
  if (now.includes(before[0])) change.fromOneUnit.sources[now.indexOf(before[0])] = ZERO;
  return change;
}

/** For a slot that both encoders have: why its stored weights no longer apply, if they do not. */
function driftOf(before: Slot, now: Slot): string | undefined {
  const [earlier, current] = [before.recipe ?? [], now.recipe ?? []];
  const hasOnlyGrown =
    earlier.length === current.length && earlier.every((list, i) => list.every((entry, j) => entry === current[i][j]));
  if (!hasOnlyGrown || !before.ids !== !now.ids) return 'the two encoders compute it in different ways';
  const [old, { mean, deviation }] = [before, now].map(({ scale }) => scale ?? { mean: 0, deviation: 1 });
  const shift = Math.max(Math.abs(mean - old.mean), Math.abs(deviation - old.deviation));
  if (shift <= TOLERATED_SHIFT * Math.abs(old.deviation)) return undefined;
  const figures = (...values: number[]): string => values.map((value) => Number(value.toPrecision(4))).join(' and ');
  return `it is centred and scaled by ${figures(mean, deviation)}, and was by ${figures(old.mean, old.deviation)}`;
}

/** `widths` has the length of each output's last axis. */
export function changesBetween(before: Meanings, now: Meanings, widths: readonly number[]): Changes {
  const ids = new Map<readonly string[], Change>();
  const inputs = now.inputs.map(({ name, slots }) =>
    inputChange(name, before.inputs.find((input) => input.name === name)?.slots ?? [], slots, ids),
  );
  const outputs = now.outputs.map(
    (classes, index) => classes && classChange(before.outputs[index] ?? [], classes, widths[index]),
  );
  const unmatched = inputs.flatMap(({ slots, sources }) =>
    (slots?.now ?? []).flatMap((slot, index): Unmatched[] => {
      const earlier = slots?.before[sources[index]];
      const reason = earlier && driftOf(earlier, slot);
      return reason ? [{ name: `column "${slot.column}"`, reason }] : [];
    }),
  );
  const [inputsBefore, inputsNow] = [before, now].map((each) => each.inputs.map(({ name }) => name));
  if (JSON.stringify(inputsBefore) !== JSON.stringify(inputsNow)) {
    const reason = `they are ${quoteAll(inputsNow)}, and were ${quoteAll(inputsBefore)}, so a layer that joins them may be misled`;
    unmatched.push({ name: 'the inputs', reason });
  }
  const changed = [...inputs, ...ids.values(), ...outputs].filter(
    (change): change is Change => change?.isSame === false,
  );
  return {
    inputs,
    outputs,
    changed: changed.filter((change) => change.before.length > 0),
    added: changed.flatMap((change) => change.now.filter((_, index) => change.sources[index] === FRESH)),
    dropped: changed.flatMap(({ before, sources }) => {
      const kept = new Set(sources);
      return before.filter((_, index) => !kept.has(index));
    }),
    unmatched: [...new Map(unmatched.map((each) => [each.name, each])).values()],
  };
}
