// An executor whose watchdog thread does not get going, as on a host with far too much to do.
import { syncBuiltinESMExports } from 'node:module';
import threads from 'node:worker_threads';

threads.Worker = class extends threads.Worker {
  constructor() {
    super('setInterval(() => {}, 1000)', { eval: true });
  }
};
syncBuiltinESMExports();
await import('#dist/src/executor/main.js');
