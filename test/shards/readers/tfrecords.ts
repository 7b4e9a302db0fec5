/** TFRecords, spelled out from the format's description rather than with the reader's own schema. */
import crc32c from 'crc-32/crc32c.js';

const varint = (value: bigint) =>
  value < 128n ? [Number(value)] : [Number(value & 127n) | 128, ...varint(value >> 7n)];
const field = (number, bytes) => [(number << 3) | 2, ...varint(BigInt(bytes.length)), ...bytes];
export const integers = (...values) =>
  field(
    3,
    field(
      1,
      values.flatMap((value) => varint(BigInt.asUintN(64, BigInt(value)))),
    ),
  );
export const floats = (...values) => field(2, field(1, new Uint8Array(Float32Array.from(values).buffer)));
export const strings = (...values) =>
  field(
    1,
    values.flatMap((value) => field(1, Buffer.from(value))),
  );
const checked = (bytes) => {
  const crc = crc32c.buf(bytes);
  return Buffer.concat([bytes, new Uint8Array(Uint32Array.of(((crc >>> 15) | (crc << 17)) + 0xa282ead8).buffer)]);
};
export function tfrecords(...examples) {
  return Buffer.concat(
    examples.flatMap((example) => {
      const entries = Object.entries(example).flatMap(([name, value]) =>
        field(1, [...field(1, Buffer.from(name)), ...field(2, value)]),
      );
      const content = Buffer.from(field(1, entries));
      return [checked(new Uint8Array(BigUint64Array.of(BigInt(content.length)).buffer)), checked(content)];
    }),
  );
}
