/** The current position of a kernel's loops, as one pointer for each group of accesses with the same strides. */
import { splitsRows } from '../graph/builder.ts';
import type { Access, Buffer, RowCount } from '../graph/kernel.ts';
import { fixedPart, isFixed, type Size, scaled, ZERO } from '../graph/size.ts';
import { CONTEXT } from '../system/threads.ts';
import { type Address, at, type Integer, type Routine, type Scalar } from '../vector/language.ts';

/** Byte offsets in the fields that each thread has for a step. */
export const FIELDS = { rows: 0, firstRow: 4, iteration: 8, failedCheck: 12, badIndex: 16, strip: 20 };
export const FIELDS_BYTES = 64;

/** The addresses and sizes that are compiled into the code. */
export interface Placement {
  readonly threads: number;
  /** The most rows that a kernel processes at once. */
  readonly rows: number;
  readonly stripCount: number;
  /** For each buffer in which every strip has its own part, the stride between parts in bytes. */
  readonly stripStrides: ReadonlyMap<Buffer, number>;
  /** The address of the first thread's fields. */
  readonly fields: number;
  /** The stride between the threads' copies of a buffer. */
  readonly threadBytes: number;
  /** The address of the first thread's copy. */
  addressOf(buffer: Buffer): number;
}

/** A displacement has 32 bits, and half of its range is reserved for offsets within a tile. */
const FARTHEST = 2 ** 30;

/** A routine's access to the index, fields and buffers of the thread that runs it. */
export class Frame {
  readonly code: Routine;
  readonly placement: Placement;
  readonly thread: Scalar;
  readonly fields: Scalar;
  readonly #rowCount: RowCount | undefined;

  constructor(code: Routine, placement: Placement, rowCount?: RowCount) {
    this.#rowCount = rowCount;
    this.code = code;
    this.placement = placement;
    this.thread = code.loadScalar(at(code.argument, CONTEXT.index));
    this.fields = code.scalar('add', code.scalar('mul', this.thread, FIELDS_BYTES), placement.fields);
  }

  field(name: keyof typeof FIELDS, fields = this.fields): Scalar {
    return this.code.loadScalar(at(fields, FIELDS[name]), 'int32');
  }

  /** The iterations of a loop whose length grows with the rows, for the thread that has these fields. */
  iterationsOf(length: number, fields = this.fields): Scalar {
    const { code } = this;
    const half = (count: Scalar): Scalar => code.scalar('shiftRight', count, 1);
    let count = this.field('rows', fields);
    if (this.#rowCount === 'pairs') count = half(code.scalar('add', count, 1));
    else if (this.#rowCount === 'whole pairs') count = half(count);
    else if (this.#rowCount === 'odd row') count = code.scalar('sub', count, code.scalar('mul', half(count), 2));
    return code.scalar('mul', count, -length);
  }

  evaluate(size: Size): Integer {
    if (isFixed(size)) return fixedPart(size);
    const { code } = this;
    const rows = this.field('rows');
    const value = code.assign(size[size.length - 1]);
    for (const term of size.toReversed().slice(1)) {
      code.scalar('mul', value, rows, value);
      code.advance(value, term);
    }
    return value;
  }

  /** The byte offset of a thread's part of a buffer, for its current strip. */
  distanceTo(buffer: Buffer | undefined, thread = this.thread, fields = this.fields): Integer {
    const { code, placement } = this;
    if (!buffer?.perThread || !splitsRows(placement)) return 0;
    if (buffer.bound) return code.scalar('mul', this.field('firstRow', fields), 4 * (buffer.size[1] ?? 0));
    const distance = code.scalar('mul', thread, placement.threadBytes);
    const stripStride = placement.stripStrides.get(buffer);
    if (stripStride) code.advance(distance, code.scalar('mul', this.field('strip', fields), stripStride));
    return distance;
  }
}

interface Group {
  readonly strides: readonly Size[];
  /** The address of the group's first access. */
  readonly start: number;
}

export class Position {
  readonly #frame: Frame;
  readonly #members: ReadonlyMap<Access, { readonly group: Group; readonly distance: number }>;
  readonly #pointers: ReadonlyMap<Group, Scalar>;
  /** For some axes, a fixed number of steps past the pointers. */
  readonly #ahead: readonly (readonly [axis: number, steps: number])[];

  static start(frame: Frame, accesses: readonly Access[]): Position {
    const { code, placement } = frame;
    const members = new Map<Access, { group: Group; distance: number }>();
    const pointers = new Map<Group, Scalar>();
    const groups = new Map<string, Group[]>();
    for (const access of accesses) {
      const { buffer, offset, strides, thread, perIteration = ZERO } = access;
      const base = buffer ? placement.addressOf(buffer) + (thread ?? 0) * placement.threadBytes : 0;
      const start = base + 4 * fixedPart(offset);
      const isOwn = buffer?.perThread && thread === undefined;
      const key = JSON.stringify([
        strides,
        offset.slice(1),
        perIteration,
        isOwn && (buffer.bound ? buffer.size : (placement.stripStrides.get(buffer) ?? true)),
        !buffer,
      ]);
      let group = groups.get(key)?.find((other) => Math.abs(other.start - start) < FARTHEST);
      if (!group) {
        group = { strides, start };
        groups.set(key, [...(groups.get(key) ?? []), group]);
        const pointer = code.assign(start);
        if (isOwn) code.advance(pointer, frame.distanceTo(buffer));
        if (!isFixed(offset)) code.advance(pointer, frame.evaluate(scaled(offset.with(0, 0), 4)));
        if (perIteration.length > 0)
          code.advance(pointer, code.scalar('mul', frame.field('iteration'), frame.evaluate(scaled(perIteration, 4))));
        pointers.set(group, pointer);
      }
      members.set(access, { group, distance: start - group.start });
    }
    return new Position(frame, members, pointers, []);
  }

  private constructor(
    frame: Frame,
    members: ReadonlyMap<Access, { group: Group; distance: number }>,
    pointers: ReadonlyMap<Group, Scalar>,
    ahead: readonly (readonly [number, number])[],
  ) {
    this.#frame = frame;
    this.#members = members;
    this.#pointers = pointers;
    this.#ahead = ahead;
  }

  addressOf(access: Access): Address {
    const { group, distance } = this.#members.get(access) as { group: Group; distance: number };
    if (!this.#ahead.every(([axis]) => isFixed(group.strides[axis] ?? ZERO))) {
      throw new Error('A kernel needs a fixed stride, but the stride depends on the rows. This is a bug in shardfit.');
    }
    const ahead = this.#ahead.reduce(
      (total, [axis, steps]) => total + steps * fixedPart(group.strides[axis] ?? ZERO),
      0,
    );
    return at(this.#pointers.get(group) as Scalar, distance + 4 * ahead);
  }

  /** The position `steps` further along `axis`, without emitting code. The axis's strides must be fixed. */
  ahead(axis: number, steps: number): Position {
    return steps === 0
      ? this
      : new Position(this.#frame, this.#members, this.#pointers, [...this.#ahead, [axis, steps]]);
  }

  /** The same position, with pointers of its own that `advance` may move along `axis`. */
  fork(axis: number): Position {
    const { code } = this.#frame;
    const pointers = [...this.#pointers].map(
      ([group, pointer]) => [group, group.strides[axis]?.length ? code.assign(pointer) : pointer] as const,
    );
    return new Position(this.#frame, this.#members, new Map(pointers), this.#ahead);
  }

  advance(axis: number, steps: Integer): void {
    const frame = this.#frame;
    for (const [{ strides }, pointer] of this.#pointers) {
      const stride = scaled(strides[axis] ?? ZERO, 4);
      if (stride.length === 0 || steps === 0) continue;
      const bytes =
        typeof steps === 'number'
          ? frame.evaluate(scaled(stride, steps))
          : frame.code.scalar('mul', steps, frame.evaluate(stride));
      frame.code.advance(pointer, bytes);
    }
  }

  /** The position with each of these accesses, and its group, offset by a number of bytes. */
  displaced(moves: readonly (readonly [Access, Integer])[]): Position {
    const pointers = new Map(this.#pointers);
    for (const [access, bytes] of moves) {
      const { group } = this.#members.get(access) as { group: Group };
      pointers.set(group, this.#frame.code.scalar('add', this.#pointers.get(group) as Scalar, bytes));
    }
    return new Position(this.#frame, this.#members, pointers, this.#ahead);
  }

  /** Runs `body` at `count` positions along `axis`, starting at index `from`. */
  each(axis: number, { from, count }: AxisRange, body: (position: Position) => void): void {
    if (from === 0 && count === 1) {
      body(this);
      return;
    }
    const moving = this.fork(axis);
    moving.advance(axis, from);
    this.#frame.code.repeat(count, () => {
      body(moving);
      moving.advance(axis, 1);
    });
  }

  /** Loops along `axis` in chunks of up to `most` steps. A chunk's length is known only at run time. */
  inChunks(axis: number, count: Integer, most: number, body: (position: Position, length: Scalar) => void): void {
    const { code } = this.#frame;
    const [moving, left] = [this.fork(axis), code.assign(count)];
    code.unless(left, 'notGreater', 0, () => {
      const next = code.mark();
      body(moving, code.scalar('min', left, most));
      moving.advance(axis, most);
      code.advance(left, -most);
      code.branch(left, 'greater', 0, next);
    });
  }

  /**
   * Loops along `axis` in pieces of `sizes[0]`, and covers the remainder with the other sizes, of which the last must
   * be 1. If the count is a constant, the remainder is one piece.
   */
  inPieces(
    axis: number,
    { from, count }: AxisRange,
    sizes: readonly number[],
    body: (position: Position, size: number) => void,
  ): void {
    const { code } = this.#frame;
    const [largest] = sizes;
    if (from === 0 && typeof count === 'number' && count <= largest) {
      if (count > 0) body(this, count);
      return;
    }
    const moving = this.fork(axis);
    moving.advance(axis, from);
    const iteration = (size: number) => (): void => {
      body(moving, size);
      moving.advance(axis, size);
    };
    if (typeof count === 'number') {
      code.repeat(Math.floor(count / largest), iteration(largest));
      if (count % largest > 0) body(moving, count % largest);
      return;
    }
    const left = code.assign(count);
    for (const size of sizes) code.whileAtLeast(left, size, iteration(size));
  }
}

export interface AxisRange {
  readonly from: Integer;
  readonly count: Integer;
}
