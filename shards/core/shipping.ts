/** Sends users' functions to the executors, with each shared value at most once to each of them. */
import type { Driver, TaskContext } from '../../src/cluster/contract.ts';
import type { Parcel, ShippedFunction } from '../../src/cluster/functions/contract.ts';
import { reviveFunction } from '../../src/cluster/functions/revive.ts';
import { openParcel } from '../../src/cluster/functions/shared-value.ts';

type ParcelTasks = { putParcel: typeof putParcel; dropParcel: typeof dropParcel };
type Deliveries = Map<Driver, Map<number, Promise<void>>>;

const deliveriesOf = new WeakMap<Parcel, Deliveries>();

const unreachable = new FinalizationRegistry<{ id: string; deliveries: Deliveries }>(({ id, deliveries }) => {
  for (const [driver, executors] of deliveries) {
    const drop = async (executorId: number): Promise<void> =>
      driver.tasks<ParcelTasks>('shards').call(executorId, 'dropParcel', id);
    // An executor that cannot answer has lost the value anyway.
    void Promise.allSettled([...executors.keys()].filter((executorId) => driver.isAlive(executorId)).map(drop));
  }
});

/** Sends the shared values that the executor lacks, and returns the function without them. */
export async function sendSharedValues(
  shipped: ShippedFunction,
  driver: Driver,
  executorId: number,
): Promise<ShippedFunction> {
  for (const parcel of shipped.parcels) {
    let deliveries = deliveriesOf.get(parcel);
    if (deliveries === undefined) {
      deliveries = new Map();
      deliveriesOf.set(parcel, deliveries);
      unreachable.register(parcel, { id: parcel.id, deliveries });
    }
    const executors = deliveries.get(driver) ?? new Map<number, Promise<void>>();
    deliveries.set(driver, executors);
    const sent = executors.get(executorId) ?? driver.tasks<ParcelTasks>('shards').call(executorId, 'putParcel', parcel);
    executors.set(executorId, sent);
    try {
      await sent;
    } catch (error) {
      executors.delete(executorId);
      throw error;
    }
  }
  return { ...shipped, parcels: [] };
}

const delivered = new Map<string, unknown>();

export function putParcel(parcel: Parcel, _context: TaskContext): void {
  delivered.set(parcel.id, openParcel(parcel));
}

export function dropParcel(id: string, _context: TaskContext): void {
  delivered.delete(id);
}

export function reviveDelivered<Revived>(shipped: ShippedFunction): Revived {
  return reviveFunction<Revived>(shipped, delivered);
}
