/** The page as one file, with the chart library inside, so that it needs no network. */
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { html } from './html.ts';
import { pageUpdateOf } from './parts.ts';
import { STYLE } from './style.ts';
import type { PageUpdate } from './update.ts';
import type { RunView } from './view.ts';

const LIBRARIES = ['uplot/dist/uPlot.iife.min.js', '#dist/src/summary/page/ticks.js'];
const MORPHDOM = 'morphdom/dist/morphdom-umd.min.js';

/** A static snapshot of the run. */
export function reportDocument(view: RunView): string {
  const update = pageUpdateOf(view);
  // No "<" is left to close the script element early.
  const charts = JSON.stringify(update.charts).replaceAll('<', '\\u003c');
  return documentOf(update, LIBRARIES, "'none'", `<script type="application/json" id="charted">${charts}</script>`);
}

/** A page that subscribes to updates from the server it came from. */
export function liveDocument(): string {
  const heading = html`<h1>shardfit <span id="state" class="badge">waiting for the first step</span></h1>`.text;
  return documentOf({ title: 'shardfit', parts: { heading } }, [...LIBRARIES, MORPHDOM], "'self'", '');
}

function documentOf(
  { title, parts }: Pick<PageUpdate, 'title' | 'parts'>,
  libraries: readonly string[],
  connectTo: string,
  data: string,
): string {
  const script = [...libraries, '#dist/src/summary/page/client.js'].map(packaged).join('\n');
  const hash = createHash('sha256').update(script).digest('base64');
  const policy = `default-src 'none'; script-src 'sha256-${hash}'; style-src 'unsafe-inline'; img-src data:; connect-src ${connectTo}`;
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<link rel="icon" href="data:,">
${html`<title>${title}</title>`.text}
<style>${packaged('uplot/dist/uPlot.min.css')}${STYLE}</style>
</head>
<body>
<header id="heading">${parts.heading}</header>
<main>
<dl id="tiles">${parts.tiles ?? ''}</dl>
<div id="findings" class="cards">${parts.findings ?? ''}</div>
<div id="charts"></div>
<div id="details" class="cards">${parts.details ?? ''}</div>
</main>
${data}
<script type="module">${script}</script>
</body>
</html>
`;
}

function packaged(file: string): string {
  return readFileSync(createRequire(import.meta.url).resolve(file), 'utf8');
}
