export * from './all.ts';
export { earliest } from './horizon.ts';
export { explainFired, isTrigger } from './logic.ts';
export { bestValidation } from './scores.ts';
export type { Horizon, Progress, Trigger, Validation } from './trigger.ts';
