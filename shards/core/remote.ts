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

/** A task for the executors. `on` gives the function through which the driver calls it. */
export interface Remote<Params, Target, Result> extends Task<{ target: Target; params: Params }, Result> {
  on(
    driver: Driver,
    paramsFor: (partition: number, executorId: number) => Params | Promise<Params>,
  ): TaskCall<Target, Result>;
}

/** The result must be exported from `shards/tasks.ts` as `name`. */
export function remote<Params, Target extends { partition: number }, Result>(
  name: string,
  run: (target: Target, params: Params, context: TaskContext) => Promise<Result>,
): Remote<Params, Target, Result> {
  type Tasks = Record<string, Task<{ target: Target; params: Params }, Result>>;
  const task: Tasks[string] = ({ target, params }, context) => run(target, params, context);
  const on: Remote<Params, Target, Result>['on'] = (driver, paramsFor) => async (target, executorId, options) => {
    const params = await paramsFor(target.partition, executorId);
    return driver.tasks<Tasks>('shards').call(executorId, name, { target, params }, options);
  };
  return Object.assign(task, { on });
}

/** A task that builds a partition from its inputs. */
export function builder<Params>(
  name: string,
  kernel: (inputs: Table[], params: Params, site: KernelSite) => Table | Promise<Table>,
): Remote<Params, BuildJob, PartitionInfo> {
  return remote(name, (job: BuildJob, params: Params, context) =>
    buildPartition(job, context, (inputs) => kernel(inputs, params, { partition: job.partition, context })),
  );
}

/** A task that computes a value from a partition and returns it to the driver. */
export function reporter<Params, Result>(
  name: string,
  kernel: (table: Table, params: Params, site: KernelSite) => Result | Promise<Result>,
): Remote<Params, PartitionRef, Result> {
  return remote(name, (ref: PartitionRef, params: Params, context) =>
    withPartition(ref, context, (table) => kernel(table, params, { partition: ref.partition, context })),
  );
}
