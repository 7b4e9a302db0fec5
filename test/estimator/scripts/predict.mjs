/** Loads a saved estimator in a new process and reports its predictions. */
import { Estimator, XShards } from 'shardfit';

const { rows, dir } = JSON.parse(process.argv[2]);
const estimator = await Estimator.load(dir);
const scored = await (await estimator.predict(await XShards.from(rows))).collect();
process.send(JSON.parse(JSON.stringify(scored.toArray())), () => process.disconnect());
