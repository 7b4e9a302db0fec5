export { Adam, Adamax, type AdamOptions, AdamW, type AdamWOptions, LAMB } from './adam.ts';
export {
  Adadelta,
  type AdadeltaOptions,
  Adagrad,
  type AdagradOptions,
  Ftrl,
  type FtrlOptions,
  RMSprop,
  type RMSpropOptions,
} from './adaptive.ts';
export { LARS, type LARSOptions, SGD, type SGDOptions } from './sgd.ts';
