/**
 * src/history keeps the lists that a fit adds to for as long as it runs. Triggers, schedules and checkpoints are pure
 * functions of such a list and are asked at every step or epoch, so each remembers here how far it has read.
 */

type Folds = Map<string, { readonly count: number; readonly state: unknown }>;

/** A key may hold a figure that moves, such as a margin, so the least recently used ones are forgotten. */
const MOST_FOLDS = 64;

const foldsOf = new WeakMap<readonly unknown[], Folds>();

/** A new list, which takes over what has been worked out from the old one. Neither it nor its entries may change. */
export function appended<Entry>(list: readonly Entry[], entry: Entry): readonly Entry[] {
  const longer = list.concat([entry]);
  foldsOf.set(longer, foldsOf.get(list) ?? new Map());
  // The old list may be continued in another way, after a fit has gone back to it.
  foldsOf.delete(list);
  return longer;
}

/**
 * Like `reduce`, but on a list from `appended` it reads only the entries that are new since the last call with this
 * `key`. The key must therefore name all that `initial` and `step` depend on, and `step` must not change its state.
 */
export function fold<Entry, State>(
  list: readonly Entry[],
  key: string,
  initial: State,
  step: (state: State, entry: Entry, index: number) => State,
): State {
  const folds = foldsOf.get(list);
  const known = folds?.get(key);
  let state = known ? (known.state as State) : initial;
  for (let index = known?.count ?? 0; index < list.length; index++) state = step(state, list[index], index);
  if (folds) {
    folds.delete(key);
    folds.set(key, { count: list.length, state });
    if (folds.size > MOST_FOLDS) folds.delete(folds.keys().next().value as string);
  }
  return state;
}
