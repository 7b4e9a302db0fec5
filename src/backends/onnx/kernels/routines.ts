/** The SIMD loops of the pooling kernels, in WebAssembly text that is written for the shapes at hand. */
import { instantiate, type Routine } from '../../../plan/wasm.ts';

/** With more running sums than this, V8 spills them to memory. */
const MOST_SUMS = 6;

const get = (name: string): string => `(local.get $${name})`;
const plus = (name: string, amount: number): string => `(i32.add ${get(name)} (i32.const ${amount}))`;
const advance = (name: string, amount: number): string => `(local.set $${name} ${plus(name, amount)})`;

/** Runs `body` `count` times, which is at least once. */
function times(counter: string, count: string, body: string): string {
  return `(local.set $${counter} ${count}) (loop $${counter}
    ${body}
    (br_if $${counter} (local.tee $${counter} ${plus(counter, -1)})))`;
}

export interface Pooling {
  readonly block: number;
  /** Each is a height and a width. */
  readonly area: readonly number[];
  readonly size: readonly number[];
  readonly windows: readonly number[];
}

/** `(planes, image, places)`: for each window and channel of a blocked image, the pixel of its first maximum. */
export function maximaRoutine(memory: WebAssembly.Memory, { block, area, size, windows }: Pooling): Routine {
  const pixelBytes = 4 * block;
  const taps = Array.from(
    { length: size[0] * size[1] },
    (_, tap) => Math.floor(tap / size[1]) * area[1] + (tap % size[1]),
  );
  const fourChannels = (offset: number): string => {
    const load = (tap: number): string => `(v128.load offset=${tap * pixelBytes + offset} ${get('at')})`;
    const challenges = taps.slice(1).map(
      (tap) => `(local.set $value ${load(tap)})
        (local.set $winner (v128.bitselect ${get(`tap${tap}`)} ${get('winner')} (f32x4.gt ${get('value')} ${get('best')})))
        (local.set $best (f32x4.pmax ${get('best')} ${get('value')}))`,
    );
    return `(local.set $best ${load(0)}) (local.set $winner ${get('tap0')}) ${challenges.join('\n')}
      (v128.store offset=${offset} ${get('places')} (i32x4.add ${get('winner')} (i32x4.splat ${get('pixel')})))`;
  };
  const window = `(local.set $at (i32.add ${get('image')} (i32.mul ${get('pixel')} (i32.const ${pixelBytes}))))
    ${Array.from({ length: block / 4 }, (_, vector) => fourChannels(16 * vector)).join('\n')}
    ${advance('places', pixelBytes)} ${advance('pixel', size[1])}`;
  const line =
    times('across', `(i32.const ${windows[1]})`, window) + advance('pixel', size[0] * area[1] - windows[1] * size[1]);
  const plane = `(local.set $pixel (i32.const 0)) ${times('down', `(i32.const ${windows[0]})`, line)}
    ${advance('image', area[0] * area[1] * pixelBytes)}`;
  return instantiate(
    memory,
    `(func $run (param $planes i32) (param $image i32) (param $places i32)
      (local $at i32) (local $pixel i32) (local $down i32) (local $across i32)
      (local $best v128) (local $value v128) (local $winner v128)
      ${taps.map((tap) => `(local $tap${tap} v128)`).join(' ')}
      ${taps.map((tap) => `(local.set $tap${tap} (i32x4.splat (i32.const ${tap})))`).join(' ')}
      ${times('planes', get('planes'), plane)})`,
  );
}

/** The byte addresses of a pooled gradient and its places, of which a channel has `windows` in a row, a block apart. */
export interface Terms {
  readonly block: number;
  readonly windows: number;
  readonly gradient: number;
  readonly places: number;
  /** The address of a table with a word for each pixel. */
  readonly table: number;
}

/**
 * Writes a term at `$end` for each window from `$at` on, and moves `$end` past it unless its weight is zero. A branch
 * would be mispredicted every other time. `$cell` is the offset of the winning pixel in the table.
 */
function eachTerm({ block, windows, gradient, places }: Terms, before: string, address: string, after = ''): string {
  const term = `(local.set $weight (i32.load offset=${gradient} ${get('at')}))
    (local.set $cell (i32.shl (i32.load offset=${places} ${get('at')}) (i32.const 2)))
    ${before}
    (i32.store ${get('end')} ${address})
    (i32.store offset=4 ${get('end')} ${get('weight')})
    (local.set $end (i32.add ${get('end')} (i32.shl (i32.ne (i32.shl ${get('weight')} (i32.const 1)) (i32.const 0)) (i32.const 3))))
    ${after} ${advance('at', 4 * block)}`;
  return `(local $weight i32) (local $cell i32) (local $left i32) ${times('left', `(i32.const ${windows})`, term)}`;
}

/** `(at, image, end)`: appends the patches of an image at which one filter won, and returns the list's new end. */
export function patchListRoutine(memory: WebAssembly.Memory, terms: Terms): Routine {
  const patch = `(i32.add ${get('image')} (i32.load offset=${terms.table} ${get('cell')}))`;
  return instantiate(
    memory,
    `(func $run (param $at i32) (param $image i32) (param $end i32) (result i32) ${eachTerm(terms, '', patch)} ${get('end')})`,
  );
}

/** `(at, filter)`: appends a filter to the list of each pixel at which it won. The table holds the lists' ends. */
export function filterListRoutine(memory: WebAssembly.Memory, terms: Terms): Routine {
  const body = eachTerm(
    terms,
    `(local.set $end (i32.load offset=${terms.table} ${get('cell')}))`,
    get('filter'),
    `(i32.store offset=${terms.table} ${get('cell')} ${get('end')})`,
  );
  return instantiate(memory, `(func $run (param $at i32) (param $filter i32) (local $end i32) ${body})`);
}

/** Lines of whole vectors, which lie apart by so many bytes in the source and in the target. */
export interface Patch {
  readonly lines: number;
  readonly vectors: number;
  readonly sourceStride: number;
  readonly targetStride: number;
}

/**
 * `(target, first, end)`: adds a weighted sum of patches to the patch at `target`. From `first` to `end` lies a list
 * that is not empty, of pairs of a patch's address and its weight.
 */
export function weightedSumRoutine(memory: WebAssembly.Memory, patch: Patch): Routine {
  const { lines, vectors, sourceStride, targetStride } = patch;
  const offsets = Array.from({ length: lines * vectors }, (_, index) => {
    const [line, within] = [Math.floor(index / vectors), 16 * (index % vectors)];
    return { source: line * sourceStride + within, target: line * targetStride + within };
  });
  const each = Math.ceil(offsets.length / Math.ceil(offsets.length / MOST_SUMS));
  // Most parts differ only in where they start, and share a function.
  const functions = new Map<string, string>();
  const calls: string[] = [];
  for (let start = 0; start < offsets.length; start += each) {
    const { source, target } = offsets[start];
    const text = partText(
      offsets.slice(start, start + each).map((offset) => [offset.source - source, offset.target - target]),
    );
    const name = functions.get(text) ?? `$part${functions.size}`;
    functions.set(text, name);
    calls.push(`(call ${name} ${plus('target', target)} ${get('first')} ${get('end')} (i32.const ${source}))`);
  }
  return instantiate(
    memory,
    `${[...functions].map(([text, name]) => `(func ${name} ${text})`).join('\n')}
    (func $run (param $target i32) (param $first i32) (param $end i32) ${calls.join('\n')})`,
  );
}

/** The sums stay in registers along the list. They are added one by one, since lines of a target may overlap. */
function partText(offsets: readonly (readonly [source: number, target: number])[]): string {
  const terms = offsets.map(
    ([source], sum) =>
      `(local.set $sum${sum} (f32x4.add ${get(`sum${sum}`)} (f32x4.mul ${get('weight')} (v128.load offset=${source} ${get('at')}))))`,
  );
  const stores = offsets.map(
    ([, target], sum) =>
      `(v128.store offset=${target} ${get('target')} (f32x4.add ${get(`sum${sum}`)} (v128.load offset=${target} ${get('target')})))`,
  );
  return `(param $target i32) (param $entry i32) (param $end i32) (param $shift i32) (local $at i32) (local $weight v128)
    ${offsets.map((_, sum) => `(local $sum${sum} v128)`).join(' ')}
    (loop $next
      (local.set $at (i32.add (i32.load ${get('entry')}) ${get('shift')}))
      (local.set $weight (v128.load32_splat offset=4 ${get('entry')}))
      ${terms.join('\n')}
      (br_if $next (i32.ne (local.tee $entry ${plus('entry', 8)}) ${get('end')})))
    ${stores.join('\n')}`;
}
