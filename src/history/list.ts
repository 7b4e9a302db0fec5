type Folds = Map<string, { readonly count: number; readonly state: unknown }>;

/** A key may include a changing value, such as a margin, so the least recently used entries are evicted. */
const MAX_FOLDS = 64;

const foldsOf = new WeakMap<readonly unknown[], Folds>();

/** Returns a longer list that inherits the cached folds of `list`. Neither it nor its entries may be mutated. */
export function appended<Entry>(list: readonly Entry[], entry: Entry): readonly Entry[] {
  const longer = list.concat([entry]);
  foldsOf.set(longer, foldsOf.get(list) ?? new Map());
  // A fit may roll back to the old list and append something else, so the two lists must not share a cache.
  foldsOf.delete(list);
  return longer;
}

/**
 * Like `reduce`, but on a list from `appended` it reads only the entries added since the last call with this `key`. The
 * key must therefore include everything that `initial` and `step` depend on, and `step` must not mutate its state.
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
    if (folds.size > MAX_FOLDS) folds.delete(folds.keys().next().value as string);
  }
  return state;
}
