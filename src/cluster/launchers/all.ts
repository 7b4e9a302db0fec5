export { kubernetes } from './kubernetes.ts';
export { listen } from './listen.ts';
export { local } from './local.ts';
export { slurm } from './slurm.ts';
export { spark } from './spark.ts';
