import type { Table } from 'apache-arrow';
import type { Driver, TaskContext } from '../../src/cluster/contract.ts';
import type { BuildJob, PartitionInfo, PartitionRef, TaskCall } from './contract.ts';
import { buildPartition, withPartition } from './partition.ts';

/** Where a kernel runs. */
export interface KernelSite {
  readonly partition: number;
  readonly context: TaskContext;
}

type Task<Input, Result> = (input: Input, context: TaskContext) => Promise<Result>;

/** One step of an operation: a task for the executor, with the driver's way to call it. */
export interface Remote<Params, Place, Result> extends Task<{ place: Place; params: Params }, Result> {
  on(
    driver: Driver,
    paramsFor: (partition: number, executorId: number) => Params | Promise<Params>,
  ): TaskCall<Place, Result>;
}

/** The result must be exported from `shards/tasks.ts` as `name`. */
export function remote<Params, Place extends { partition: number }, Result>(
  name: string,
  run: (place: Place, params: Params, context: TaskContext) => Promise<Result>,
): Remote<Params, Place, Result> {
  type Tasks = Record<string, Task<{ place: Place; params: Params }, Result>>;
  const task: Tasks[string] = ({ place, params }, context) => run(place, params, context);
  const on: Remote<Params, Place, Result>['on'] = (driver, paramsFor) => async (place, executorId, options) => {
    const params = await paramsFor(place.partition, executorId);
    return driver.tasks<Tasks>('shards').call(executorId, name, { place, params }, options);
  };
  return Object.assign(task, { on });
}

/** A step that makes a partition from its inputs. */
export function builder<Params>(
  name: string,
  kernel: (inputs: Table[], params: Params, site: KernelSite) => Table | Promise<Table>,
): Remote<Params, BuildJob, PartitionInfo> {
  return remote(name, (job: BuildJob, params: Params, context) =>
    buildPartition(job, context, (inputs) => kernel(inputs, params, { partition: job.partition, context })),
  );
}

/** A step that reports on a partition. */
export function reporter<Params, Result>(
  name: string,
  kernel: (table: Table, params: Params, site: KernelSite) => Result | Promise<Result>,
): Remote<Params, PartitionRef, Result> {
  return remote(name, (ref: PartitionRef, params: Params, context) =>
    withPartition(ref, context, (table) => kernel(table, params, { partition: ref.partition, context })),
  );
}
