/** The models that an executor keeps open between tasks, each under a handle that the driver chose. */
import type { ForwardPass } from './forward.ts';
import type { Replica } from './replica.ts';

class Registry<Entry> extends Map<string, Entry> {
  override get(session: string): Entry {
    const entry = super.get(session);
    if (!entry) throw new Error(`This executor holds no model with the handle ${session}.`);
    return entry;
  }

  take(session: string): Entry | undefined {
    const entry = super.get(session);
    this.delete(session);
    return entry;
  }
}

export const replicas = new Registry<Replica>();
export const forwardPasses = new Registry<ForwardPass>();
