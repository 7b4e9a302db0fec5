import { convolution } from './convolution.ts';
import { elementwise } from './elementwise.ts';
import { indexing } from './indexing.ts';
import type { Lowerings } from './lowering.ts';
import { movement } from './movement.ts';
import { pooling } from './pooling.ts';
import { products } from './products.ts';
import { reductions } from './reductions.ts';
import { resizing } from './resizing.ts';
import { sumAcross } from './sum-across.ts';

export const lowerings: Lowerings = {
  ...convolution,
  ...elementwise,
  ...indexing,
  ...movement,
  ...pooling,
  ...products,
  ...reductions,
  ...resizing,
  ...sumAcross,
};
