import { elementCount } from '../plan/shapes.ts';
import type { Signature, TensorData, TensorSlot } from '../plan/signature.ts';
import type { BatchBuffers } from './contract.ts';

export function allocateBatch({ inputs, labels }: Signature, maxRows: number): BatchBuffers {
  const allocate = ({ dtype, shape }: TensorSlot): TensorData =>
    new (dtype === 'int32' ? Int32Array : Float32Array)(maxRows * elementCount(shape));
  return { inputs: inputs.map(allocate), labels: labels.map(allocate) };
}

export function checkRows(rows: number, maxRows: number): void {
  if (!Number.isInteger(rows) || rows < 1 || rows > maxRows) {
    throw new RangeError(`This runner takes from 1 to ${maxRows} rows at a time, but was given ${rows}.`);
  }
}

/** Remembers what `make` returns for each row count. */
export function perRowCount<T>(make: (rows: number) => T): (rows: number) => T {
  const made: T[] = [];
  return (rows) => {
    made[rows] ??= make(rows);
    return made[rows];
  };
}
