/** Opens a saved estimator in each way that a program can, importing nothing but shardfit, and reports the losses. */
import { Estimator, XShards } from 'shardfit';

const { rows, dir, modelDir, engine } = JSON.parse(process.argv[2]);
const estimator = await Estimator.load(dir, { modelDir, engine });
const data = await XShards.from(rows);
const loaded = (await estimator.evaluate(data)).loss;

for (const weight of estimator.getModel().weights) weight.write(weight.read().mul(0));
await estimator.warmStart(dir);
const warmStarted = (await estimator.evaluate(data)).loss;

let continuous;
for await (const { scores } of estimator.evaluateContinuously(data)) continuous = scores.loss;
process.send({ loaded, warmStarted, continuous }, () => process.disconnect());
