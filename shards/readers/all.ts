export { readArrow } from './arrow/read-arrow.ts';
export { type ReadCsvOptions, readCsv } from './csv/read-csv.ts';
export { type ReadImagesOptions, readImages } from './images/read-images.ts';
export { readJson } from './json/read-json.ts';
export { type ReadParquetOptions, readParquet } from './parquet/read-parquet.ts';
export { readTfRecord } from './tfrecord/read-tfrecord.ts';
