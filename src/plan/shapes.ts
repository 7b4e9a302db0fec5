/** Resolves a shape in which a negative length `-k` stands for k times the number of rows. */
export function shapeAt(shape: readonly number[], rows: number): number[] {
  return shape.map((length) => (length < 0 ? -length * rows : length));
}

export function elementCount(shape: readonly number[]): number {
  return shape.reduce((count, length) => count * length, 1);
}

/** The inverse of `shapeAt`, from a shape seen at two row counts. Undefined unless each length is fixed or proportional. */
export function shapeAcross(
  [first, second]: readonly (readonly number[])[],
  [firstRows, secondRows]: readonly number[],
): number[] | undefined {
  if (first.length !== second.length) return undefined;
  const shape = first.map((length, axis) => {
    if (length === second[axis]) return length;
    return length * secondRows === second[axis] * firstRows ? -length / firstRows : Number.NaN;
  });
  return shape.every(Number.isInteger) ? shape : undefined;
}
