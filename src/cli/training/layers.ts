import { z } from 'zod';
import { closestName } from '../../options/closest-name.ts';
import { JobFault, type KeyPath } from '../job/fault.ts';
import type { Catalogue } from '../job/part.ts';
import { tf } from './tensorflow.ts';

type Layer = tf.layers.Layer;

/** The functions of `tf.layers`, by name. */
export function layerCatalogue(): Catalogue<Layer> {
  const factories = Object.entries(tf.layers).filter(([name]) => /^[a-z]/.test(name) && !/^input|Cells?$/.test(name));
  const entries = factories.map(([name, factory]) => {
    const make = (options: unknown, path: KeyPath): Layer =>
      makeLayer(name, factory as (options: object) => Layer, options ?? {}, path);
    // tfjs publishes no schema for a layer's options.
    return [name, { schema: z.looseObject({}), make }];
  });
  return { noun: 'layer', entries: Object.fromEntries(entries) };
}

/** tfjs ignores unknown options, so a proxy records which ones it reads, and the others are rejected. */
function makeLayer(
  name: string,
  factory: (options: object) => Layer,
  options: NonNullable<unknown>,
  path: KeyPath,
): Layer {
  if (typeof options !== 'object')
    throw new JobFault(path, `${name} takes its options by name, as in "dense: { units: 64 }".`);
  const rate: unknown = Reflect.get(options, 'rate');
  if (/dropout/i.test(name) && !(typeof rate === 'number' && rate >= 0 && rate < 1)) {
    throw new JobFault([...path, 'rate'], `${name} needs a "rate" of at least 0 and below 1, but it is ${rate}.`);
  }
  const read = new Set<string>();
  const watched = new Proxy(structuredClone(options), {
    get: (target, key) => {
      read.add(String(key));
      return Reflect.get(target, key);
    },
  });
  const layer = factory(watched);
  const unread = Object.keys(options).find((key) => !read.has(key));
  if (unread === undefined) return layer;
  const meant = closestName(unread, [...read]);
  throw new JobFault(
    [...path, unread],
    `${name} has no option "${unread}".${meant ? ` Did you mean "${meant}"?` : ''}`,
  );
}
