import { Cluster, XShards } from 'shardfit';
import { transformed } from './transform.ts';

Cluster.local({ executors: 1 }).then(async (cluster) => {
  console.log(await transformed(XShards, cluster));
  await cluster.stop();
});
