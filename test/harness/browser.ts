import { chmod } from 'node:fs/promises';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { scratchFolder } from './command.ts';
import { installedPath, requireInstalled } from './programs/installed.ts';

const QUIET = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'];

/** The variable CHROMIUM can name another program than the installed one. */
function chromiumPath() {
  if (process.env.CHROMIUM) return process.env.CHROMIUM;
  requireInstalled('chromium');
  return installedPath('chromium');
}

/** Starts a Chromium that the tests of one file share. The caller closes it. */
export function launchChromium() {
  return chromium.launch({ executablePath: chromiumPath(), args: QUIET });
}

/**
 * Opens a page in a new Chromium, which can resolve only `localhost` and the names in `hosts`. `seen` lists the URL of
 * each request and WebSocket, and each answer of 400 or more. `networkOf` is a process whose network Chromium is to
 * join. The other options are those of Playwright's `newPage`.
 */
export async function openPage(t, { hosts = {}, networkOf, ...options } = {}) {
  const known = Object.entries({ localhost: '127.0.0.1', ...hosts }).map(([name, address]) => `MAP ${name} ${address}`);
  const browser = await chromium.launch({
    executablePath: networkOf ? await launcherInNetworkOf(t, networkOf) : chromiumPath(),
    args: ['--disable-gpu', '--disable-quic', '--no-proxy-server', `--host-resolver-rules=${known},MAP * ~NOTFOUND`],
  });
  t.teardown(() => browser.close());
  const page = await browser.newPage(options);
  page.setDefaultTimeout(90_000);

  const seen = { urls: [], failures: [] };
  page.on('request', (request) => seen.urls.push(request.url()));
  page.on('websocket', (socket) => seen.urls.push(socket.url()));
  page.on('response', (response) => {
    if (response.status() >= 400) seen.failures.push(`${response.status()} ${response.url()}`);
  });
  return { page, seen };
}

async function launcherInNetworkOf(t, pid) {
  const script = `#!/bin/sh\nexec nsenter --target ${pid} --net '${chromiumPath()}' "$@"\n`;
  const launcher = join(await scratchFolder(t, { chromium: script }), 'chromium');
  await chmod(launcher, 0o755);
  return launcher;
}
