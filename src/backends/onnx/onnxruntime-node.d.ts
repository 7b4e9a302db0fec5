// Release 1.17.0 names declarations that it does not ship. Its interface is that of the common package.
declare module 'onnxruntime-node' {
  import * as common from 'onnxruntime-common';
  export default common;
}
