import type * as tf from '@tensorflow/tfjs';
import { hasAddedClass } from '../model/added/register.ts';
import { hasBuiltInClass } from '../model/built-in-classes.ts';
import { ensureBuilt, layersOf } from '../model/layers.ts';
import { writeArchive } from './archive.ts';
import { refuseClass } from './export-layer.ts';
import { modelToKeras } from './export-model.ts';
import { Unsupported } from './format.ts';
import { compareMasks, dependsOnMasks } from './masks.ts';

/** The version written to the file's metadata. Keras only reports it. */
const KERAS_VERSION = '3.0.0';

/** The bytes of a `.keras` file that Keras 3 opens in safe mode, with no custom objects. */
export async function exportKeras(model: tf.LayersModel): Promise<Uint8Array> {
  ensureBuilt(model);
  try {
    // A subclass inherits the name of a built-in class, but not its arithmetic.
    for (const layer of layersOf(model)) if (!hasBuiltInClass(layer) && !hasAddedClass(layer)) refuseClass(layer);
    // Keras applies masks in layers that ignore them in tfjs, so masks that tfjs never reads are not exported.
    const keepsMasks = dependsOnMasks(model);
    const warnings = keepsMasks ? compareMasks(model, { kerasMajor: 3, notFollowed: new Set() }) : [];
    const { entry, weights, groups } = modelToKeras(model, keepsMasks);
    for (const warning of warnings) process.emitWarning(warning);
    return await writeArchive({ description: entry, version: KERAS_VERSION, weights }, ['vars', ...groups]);
  } catch (error) {
    if (!(error instanceof Unsupported)) throw error;
    throw new TypeError(`The model cannot be exported to Keras: ${error.message}`, { cause: error });
  }
}
