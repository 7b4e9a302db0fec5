// This optional peer dependency is not installed for a build. It has the same interface as onnxruntime-common.
declare module 'onnxruntime-web' {
  export * from 'onnxruntime-common';
}
