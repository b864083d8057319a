// The shipped bootstrap and arguments on the real Envoy.

import { once } from 'node:events';
import { join } from 'node:path';
import test from 'ava';
import { testAuthority } from '../../harness/certificates.ts';
import { authority, CONTROLLER, project, shippedGateway } from '../../harness/shipped-gateway.ts';

test.serial('a gateway names its pod, sends its token, and follows a rotation of the token', async (t) => {
  const { root, nextStream } = await shippedGateway(t);
  let opened = await nextStream();
  t.is(opened.token, 'Bearer first');
  t.true(opened.first.includes('gateway-1'));
  await project(join(root, 'token'), 'token', 'second');
  while (opened.token === 'Bearer first') {
    opened.stream.close();
    opened = await nextStream();
  }
  t.is(opened.token, 'Bearer second');
});

test.serial('a controller of an unknown authority gets no token, until that authority is trusted', async (t) => {
  const successor = await testAuthority();
  const { root, xds, streams, nextStream } = await shippedGateway(t, {
    controller: await successor.issue([CONTROLLER]),
  });
  await once(xds, 'tlsClientError');
  t.is(streams.length, 0);
  await project(join(root, 'ca'), 'ca.crt', authority.certificate + successor.certificate);
  t.is((await nextStream()).token, 'Bearer first');
});

test.serial("another certificate of the controller's own authority gets no token", async (t) => {
  const { xds, streams } = await shippedGateway(t, { controller: await authority.issue(['probe.portico.invalid']) });
  await once(xds, 'tlsClientError');
  t.is(streams.length, 0);
});

test.serial('a gateway is ready only once configured, and stays so without the controller', async (t) => {
  const { adminPort, status, nextStream, configure } = await shippedGateway(t);
  const { stream } = await nextStream();
  t.is((await fetch(`http://127.0.0.1:${adminPort}/ready`)).status, 503);
  await configure(stream);
  stream.session?.destroy();
  await nextStream();
  t.is((await status('/ready')).status, 200);
});

test.serial('the status port shows readiness and metrics, and no other admin page', async (t) => {
  const { status, nextStream, configure } = await shippedGateway(t);
  await configure((await nextStream()).stream);
  t.regex(await (await status('/stats/prometheus')).text(), /^envoy_control_plane_connected_state\{\} 1$/m);
  for (const path of ['/config_dump', '/stats', '/ready/../config_dump']) t.is((await status(path)).status, 404);
  t.is((await status('/ready', 'POST')).status, 404);
});

test.serial('backends have no statistics', async (t) => {
  const { backend, publicPort, status, nextStream, configure } = await shippedGateway(t);
  await configure((await nextStream()).stream);
  backend.on('request', (_, response) => response.end());
  t.is((await fetch(`http://127.0.0.1:${publicPort}/ready`)).status, 200);
  const statistics = await (await status('/stats/prometheus')).text();
  t.regex(statistics, /^envoy_cluster_/m);
  t.notRegex(statistics, /shop.cart/);
});
