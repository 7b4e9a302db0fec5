/** The browser build of `shardfit/serve`, which bundlers pick through the `browser` export condition. */
import * as runtime from 'onnxruntime-web';
import { FORMAT, FORWARD_FILE, refuseNewer, SETTINGS_FILE, type ServingHeader } from '../estimator/model-format.ts';
import type { Manifest } from '../storage/manifest.ts';
import type { Predictor } from './contract.ts';
import { openPredictor, requireForward } from './predictor.ts';

export async function loadPredictor(url: string | URL): Promise<Predictor> {
  const folder = new URL(url, globalThis.document?.baseURI ?? location.href);
  const urlOf = (name: string): URL =>
    Object.assign(new URL(folder), { pathname: folder.pathname.replace(/\/?$/, `/${name}`) });
  const header = await headerAt(urlOf(SETTINGS_FILE));
  requireForward(header, folder.href);
  const digest = header.files[FORWARD_FILE].sha256.replace(/../g, (hex) =>
    String.fromCharCode(Number.parseInt(hex, 16)),
  );
  // The browser verifies the digest, so a cached graph from an earlier save is never paired with this encoder.
  const graph = await download(urlOf(FORWARD_FILE), `sha256-${btoa(digest)}`);
  return openPredictor(runtime, { header, onnx: new Uint8Array(await graph.arrayBuffer()) }, folder.href);
}

async function headerAt(url: URL): Promise<ServingHeader & Manifest> {
  // Many sites answer an unknown path with their front page.
  const header = await (await download(url)).json().catch(() => undefined);
  if (header?.format !== FORMAT) {
    throw new Error(`${url} was not written by Estimator.save. Give the URL of the folder that a model was saved to.`);
  }
  refuseNewer(url.href, header);
  return header;
}

async function download(url: URL, integrity?: string): Promise<Response> {
  const response = await fetch(url, { cache: 'no-cache', integrity }).catch((cause) => {
    const changed = integrity ? `, or is not the file that ${SETTINGS_FILE} lists` : '';
    throw new Error(`${url} could not be fetched${changed}. Publish the whole folder, with CORS for another origin.`, {
      cause,
    });
  });
  if (response.ok) return response;
  throw new Error(`${url} gave the status ${response.status}. Give the URL of the folder that a model was saved to.`);
}
