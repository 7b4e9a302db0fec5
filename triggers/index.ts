/**
 * Triggers say when: to end, validate, checkpoint or act. Each is a pure predicate of progress, with a horizon before
 * which it cannot fire, so that executors run many steps without the driver and still stop on the exact one.
 */
export * from './all.ts';
export { earliest } from './horizon.ts';
export { explainFired, isTrigger } from './logic.ts';
export { bestValidation } from './scores.ts';
export type { Horizon, Progress, Trigger, Validation } from './trigger.ts';
