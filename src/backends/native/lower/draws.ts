/** Dropout and noise, computed where they are used, by the same hash as `fillDraw`. */
import { FMIX_FIRST, FMIX_SECOND, GOLDEN_RATIO } from '../../../arithmetic/murmur.ts';
import { type Draw, SHARED_POSITION } from '../../../plan/random.ts';
import { elementCount } from '../../../plan/shapes.ts';
import type { KernelBuilder } from '../graph/builder.ts';
import { apply, type Expr, integer } from '../graph/kernel.ts';
import { broadcast, counter, restride, type Tensor } from '../graph/tensor.ts';

const shifted = (x: Expr, count: number): Expr => ({ op: 'shiftRight', operands: [x], count });
const folded = (x: Expr, count: number): Expr => apply('xor', x, shifted(x, count));

function emitFmix32(word: Expr): Expr {
  const first = apply('mulInt', folded(word, 16), integer(FMIX_FIRST));
  return folded(apply('mulInt', folded(first, 13), integer(FMIX_SECOND)), 16);
}

function absorb(key: Expr, word: Expr): Expr {
  return emitFmix32(apply('xor', apply('addInt', key, integer(GOLDEN_RATIO)), emitFmix32(word)));
}

/** `key` is a scalar, and `positions` has each row's index in the global batch. */
export function drawn(builder: KernelBuilder, draw: Draw, key: Tensor, positions: Tensor): Tensor {
  const batchAxis = draw.shape.findIndex((length) => length < 0);
  const hasRows = batchAxis >= 0;
  const streams = hasRows ? [elementCount(draw.shape.slice(0, batchAxis)), -1] : [1, 1];
  const shape = [...streams, Math.abs(elementCount(draw.shape.slice(Math.max(0, batchAxis))))];
  const drawKey = broadcast(key, streams).expr;
  const keys = builder.stored({
    shape: streams,
    expr: hasRows
      ? absorb(absorb(drawKey, broadcast(positions, streams).expr), counter(streams, 0).expr)
      : absorb(drawKey, integer(SHARED_POSITION)),
  });
  const tweaks = builder.stored({ shape: streams, expr: absorb(keys.expr, integer(1)) });
  const axes = shape.map((length, axis) => ({ length, along: axis < 2 ? axis : undefined }));
  const [first, tweak] = [keys, tweaks].map((words) => restride(words, axes).expr);
  const uniformAt = (place: Expr): Expr => {
    const word = emitFmix32(apply('xor', apply('mulInt', apply('addInt', first, place), integer(GOLDEN_RATIO)), tweak));
    return apply('mul', apply('toFloat', shifted(word, 8)), 2 ** -24);
  };
  const place = counter(shape, 2).expr;
  const normal = (): Expr => {
    const even = apply('addInt', place, place);
    const radius = apply('sqrt', apply('mul', apply('Log', apply('sub', 1, uniformAt(even))), -2));
    return apply('mul', radius, apply('Cos', apply('mul', uniformAt(apply('addInt', even, integer(1))), 2 * Math.PI)));
  };
  const standard = draw.distribution === 'uniform' ? uniformAt(place) : normal();
  const isStandard = draw.offset === 0 && draw.scale === 1;
  return builder.reshape(
    { shape, expr: isStandard ? standard : apply('multiplyAdd', standard, draw.scale, draw.offset) },
    draw.shape,
  );
}
