import type { Launcher } from './launcher.ts';

/** For executors that someone else starts. */
export const listenLauncher: Launcher = {
  replacementSeconds: 0,
  start: async ({ url }) => ({
    output: () => `Start each one with the token in SHARDFIT_TOKEN and: shardfit executor --driver ${url}`,
    stop: async () => {},
  }),
};
