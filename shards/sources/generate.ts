import type { Driver } from '../../src/cluster/contract.ts';
import type { ShippedFunction } from '../../src/cluster/functions/contract.ts';
import { tableFromData } from '../arrow/from-data.ts';
import { Lineage } from '../core/lineage.ts';
import { builder } from '../core/remote.ts';
import { reviveDelivered, sendSharedValues } from '../core/shipping.ts';

export const generatePartition = builder<{ fn: ShippedFunction; partitions: number }>(
  'generatePartition',
  async (_, { fn, partitions }, { partition }) => {
    const make = reviveDelivered<(partition: number, partitions: number) => unknown>(fn);
    return tableFromData(await make(partition, partitions), 'The result of the function given to XShards.generate');
  },
);

export function generate(driver: Driver, fn: ShippedFunction, partitions: number): Promise<Lineage> {
  return Lineage.build(driver, {
    partitions,
    build: generatePartition.on(driver, async (_, id) => ({ fn: await sendSharedValues(fn, driver, id), partitions })),
  });
}
