import { elementwise } from './elementwise.ts';
import type { Lowerings } from './lowering.ts';
import { movement } from './movement.ts';
import { products } from './products.ts';
import { reductions } from './reductions.ts';
import { resizing } from './resizing.ts';
import { windowed } from './windowed.ts';

export const lowerings: Lowerings = {
  ...elementwise,
  ...movement,
  ...products,
  ...reductions,
  ...resizing,
  ...windowed,
};
