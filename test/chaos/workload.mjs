// The sizes that the driver's program and the scenarios both count on.
export const ROWS = 2400;
export const BATCH_SIZE = 80;
export const EPOCHS = 16;
export const STEPS_PER_EPOCH = 24;
/** These two are out of step with the epochs and each other, so that a recovery or resume may start anywhere. */
export const CHECKPOINT_EVERY = 29;
export const ACTION_EVERY = 47;
/** The driver hears of the steps this often, without fetching the weights. */
export const BLOCK = 8;
export const USERS = 211;
/** With 64 values for each, the smallest table that hosts slice. */
export const MEMBERS = 2 ** 16;
export const ITEMS = 3;
