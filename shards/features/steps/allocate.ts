import { checkRoom, count } from '../../core/room.ts';
import { roomFor } from './output.ts';

interface ArrayKind<Values> {
  readonly BYTES_PER_ELEMENT: number;
  new (length: number): Values;
}

/** The values of a new column with `width` in each row, which can be far larger than the columns it is made from. */
export function allocate<Values>(Kind: ArrayKind<Values>, rows: number, width: number, column: string): Values {
  const length = roomFor(rows, width, column);
  checkRoom(
    length * Kind.BYTES_PER_ELEMENT,
    `Column "${column}", with ${count(rows)} rows of ${count(width)} values in this partition,`,
    'Repartition the data into more partitions, or make the rows narrower.',
  );
  return new Kind(length);
}
