import type { Lineage } from '../core/lineage.ts';
import { offsetsOf } from '../core/partitioning.ts';
import { kindOf, typesOf } from '../features/columns/kind.ts';
import { deriveChecked } from '../features/distributed.ts';
import { parseImageSteps } from '../features/image-preprocessor.ts';
import { fieldIndex, STEPS_FIELD } from '../features/images/column.ts';
import type { ImageSteps } from '../features/images/steps.ts';
import { requireCategoriesKept } from '../features/tabular/compatible.ts';
import type { TabularEncoder } from '../features/tabular-encoder.ts';
import type { XShards } from '../xshards.ts';
import { mergeCensus, type PartitionCensus } from './census.ts';
import type { Feed } from './contract.ts';
import { type SpecRequest, specifyFeed } from './spec.ts';
import type * as tasks from './tasks.ts';

export interface FeedRequest extends Omit<SpecRequest, 'encoder'> {
  readonly encoder?: TabularEncoder;
}

/** Validates `data` against a model and packs it as the model's tensors, keeping the partitions and row order. */
export async function prepareFeed(data: XShards, request: FeedRequest): Promise<Feed> {
  const source = data.lineage;
  const named = [request.featureCols ?? [], request.labelCols ?? []].flat(2);
  const images = await preparedImages(source, named);
  const spec = specifyFeed(source.schema, { ...request, encoder: request.encoder?.state }, images);
  if (request.encoder) await requireCategoriesKept(source, request.encoder.state);
  const caller = source.driver.tasks<typeof tasks>('feed');
  const counted: PartitionCensus[] = [];
  const packed = await deriveChecked(source, async (job, id, options) => {
    const built = await caller.call(id, 'pack', { job, spec }, options);
    counted[job.partition] = built.census;
    return built;
  });
  return {
    handle: { id: packed.id, layout: spec.layout, firstRows: offsetsOf(packed.sizes).slice(0, -1) },
    lineage: packed,
    sizes: packed.sizes,
    census: mergeCensus(counted),
    place: (executorIds) => packed.place(executorIds),
    release: () => packed.release(),
  };
}

async function preparedImages(source: Lineage, columns: readonly string[]): Promise<Map<string, ImageSteps>> {
  const types = typesOf(source.schema);
  const caller = source.driver.tasks<typeof tasks>('feed');
  const images = new Map<string, ImageSteps>();
  for (const column of columns) {
    const type = types.get(column);
    if (!type || kindOf(type) !== 'image' || fieldIndex(type, STEPS_FIELD) < 0) continue;
    const found = await source.map((ref, id, options) => caller.call(id, 'imageSteps', { ref, column }, options));
    const [steps, ...others] = new Set(found.flat().filter(Boolean));
    if (others.length > 0) {
      throw new RangeError(
        `Column "${column}" mixes images from different preprocessors. Transform all rows with the same one.`,
      );
    }
    if (steps) images.set(column, parseImageSteps(steps, column));
  }
  return images;
}
