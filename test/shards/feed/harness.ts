import { prepareFeed } from '../../../shards/feed/prepare.ts';

export const tensor = (shape, extra = {}) => ({ name: 'tensor', dtype: 'float32', shape, ...extra });
export const classes = (count) => tensor([1], { dtype: 'int32', ids: { count, owner: 'layer "scores"' } });

/** Prepares a feed and reads all of it on one executor. Each tensor comes back flat, partition after partition. */
export async function readFeed(data, request, { orderOf, augment } = {}) {
  const { inputs, labels = [] } = request;
  const feed = await prepareFeed(data, { ...request, labels });
  const { driver } = data.lineage;
  const { id } = driver.members[0];
  await feed.place([id]);
  const { targets, ...memory } = await driver.tasks(new URL('tasks.mjs', import.meta.url).href).call(id, 'readAll', {
    handle: feed.handle,
    partitions: feed.sizes.map((rows, partition) => ({ partition, rows, order: orderOf?.(rows) })),
    dtypes: [...inputs, ...labels].map(({ dtype }) => dtype),
    augment,
  });
  await feed.release();
  const joined = (pick) => targets.flatMap((target) => [...pick(target)]);
  return {
    inputs: inputs.map((_, index) => joined((target) => target.inputs[index])),
    labels: labels.map((_, index) => joined((target) => target.labels[index])),
    weights: joined((target) => target.weights),
    groups: (request.groupCols ?? []).map((_, index) => joined((target) => target.groups[index])),
    layout: feed.handle.layout,
    ...memory,
  };
}
