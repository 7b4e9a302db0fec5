import { request } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { servePage } from '../../src/summary/page/server.ts';
import { end, epoch, recorded, start } from './fit-events.ts';

const statusOf = (url: string, options = {}) =>
  new Promise((resolve, reject) => {
    request(url, options, (response) => resolve(response.resume().statusCode))
      .on('error', reject)
      .end();
  });

test('the page answers only reads that are addressed to loopback', async () => {
  const { url, close } = await servePage(0, () => undefined);
  onTestFinished(close);
  expect(await statusOf(url)).toBe(200);
  expect(await statusOf(url, { headers: { host: 'localhost:9000' } })).toBe(200);
  expect(await statusOf(url, { headers: { host: 'localhost.example' } })).toBe(403);
  expect(await statusOf(`${url}frames`, { headers: { host: 'site.example:80' } })).toBe(403);
  expect(await statusOf(url, { method: 'POST' })).toBe(405);
  expect(await statusOf(`${url}package.json`)).toBe(404);
});

test('a port in use is named', async () => {
  const { url, close } = await servePage(0, () => undefined);
  onTestFinished(close);
  const port = Number(new URL(url).port);
  await expect(servePage(port, () => undefined)).rejects.toThrow(`cannot be served on port ${port}`);
});

test('closing sends an open page its last update', async () => {
  let view: unknown;
  const server = await servePage(0, () => view);
  const response = await fetch(`${server.url}frames`);
  view = (await recorded([start(), ...epoch(1), end(10)])).view();
  await server.close();
  const last = (await response.text()).trim().split('\n\n').at(-1);
  expect(JSON.parse(last.slice('data: '.length))).toMatchObject({ final: true, title: 'run · shardfit' });
});
