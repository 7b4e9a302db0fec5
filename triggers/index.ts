export * from './all.ts';
export { explainFired, isTrigger } from './logic.ts';
export { bestValidation } from './scores.ts';
export { earliest } from './trigger.ts';
