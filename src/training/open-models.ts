/** The models that an executor keeps open between tasks, each under a handle that the driver chose. */
import type { ForwardPass } from './forward.ts';
import type { Replica } from './replica.ts';

class Registry<Entry> {
  readonly #entries = new Map<string, Entry>();

  add(session: string, entry: Entry): void {
    this.#entries.set(session, entry);
  }

  get(session: string): Entry {
    const entry = this.#entries.get(session);
    if (!entry) throw new Error(`This executor holds no model with the handle ${session}.`);
    return entry;
  }

  take(session: string): Entry | undefined {
    const entry = this.#entries.get(session);
    this.#entries.delete(session);
    return entry;
  }
}

export const replicas = new Registry<Replica>();
export const forwardPasses = new Registry<ForwardPass>();
