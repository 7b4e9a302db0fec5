/** The models that an executor keeps open between tasks, each under a handle that the driver chose. */
import type { ForwardPass } from './forward.ts';
import type { Replica } from './replica.ts';

class Registry<Entry> extends Map<string, Entry> {
  override get(handle: string): Entry {
    const entry = super.get(handle);
    if (!entry) throw new Error(`This executor holds no model with the handle ${handle}.`);
    return entry;
  }

  take(handle: string): Entry | undefined {
    const entry = super.get(handle);
    this.delete(handle);
    return entry;
  }
}

export const replicas = new Registry<Replica>();
export const forwardPasses = new Registry<ForwardPass>();
