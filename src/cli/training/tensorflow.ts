import * as tf from '@tensorflow/tfjs';
import '../../model/causal-padding.ts';

// Otherwise tfjs prints advice to install a faster backend, which the command would not use.
tf.enableProdMode();

export { tf };
