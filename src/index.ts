export type { Progress, Trigger } from '../triggers/trigger.ts';
