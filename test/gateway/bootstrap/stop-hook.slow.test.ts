// The shipped stop hook, with the shipped bootstrap on the real Envoy.

import { once } from 'node:events';
import { connect } from 'node:http2';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import test from 'ava';
import { startDaemon, tailOf } from '../../harness/cluster/daemon.ts';
import { shippedGateway } from '../../harness/shipped-gateway.ts';
import { waitFor } from '../../harness/wait.ts';

/** The stand-in listener is a copy of the status listener, so this is a path that it passes to the backend. */
const PAGE = '/stats/prometheus';
/** The hook gives kept connections 5 s to leave. It counts in whole seconds, so that may be one less. */
const SHORTEST_NOTICE_MS = 4000;
const PAST_NOTICE_MS = 6500;

async function readyGateway(t) {
  const gateway = await shippedGateway(t);
  await gateway.configure((await gateway.nextStream()).stream);
  const origin = `http://127.0.0.1:${gateway.publicPort}`;
  return {
    backend: gateway.backend,
    origin,
    untilUnready: () => waitFor('/ready to fail', async () => (await gateway.status('/ready')).status === 503),
    /** Starts the hook. The promise resolves to its exit code and to what it printed. */
    async stop(propagationSeconds, deadlineSeconds) {
      const script = join(gateway.root, 'bootstrap/drain.sh');
      const logFile = join(gateway.root, 'hook.log');
      const hook = startDaemon(['bash', script, `${propagationSeconds}`, `${deadlineSeconds}`], logFile);
      t.teardown(hook.kill);
      return { code: await hook.exited, output: tailOf(logFile) };
    },
    /** For each protocol, whether an answer asks the client to give up its connection. */
    async asksToLeave() {
      const http1 = await fetch(origin + PAGE);
      t.is(await http1.text(), 'served');
      const session = connect(origin);
      let goaway = false;
      session.on('goaway', () => {
        goaway = true;
      });
      t.is(await text(session.request({ ':path': PAGE })), 'served');
      session.destroy();
      return { http1: http1.headers.get('connection') === 'close', http2: goaway };
    },
  };
}

function answerAll(backend) {
  backend.on('request', (_, response) => response.end('served'));
}

test('while load balancers drop a pod, it fails readiness and asks no client to leave', async (t) => {
  const gateway = await readyGateway(t);
  answerAll(gateway.backend);
  gateway.stop(600, 600);
  await gateway.untilUnready();
  t.deepEqual(await gateway.asksToLeave(), { http1: false, http2: false });
});

test('after that, an idle pod stays for long enough to ask its clients to leave', async (t) => {
  const gateway = await readyGateway(t);
  answerAll(gateway.backend);
  const began = performance.now();
  t.deepEqual(await gateway.stop(0, 600), { code: 0, output: '' });
  t.true(performance.now() - began >= SHORTEST_NOTICE_MS);
  t.deepEqual(await gateway.asksToLeave(), { http1: true, http2: true });
});

test('the hook waits for a request in flight', async (t) => {
  const gateway = await readyGateway(t);
  const answer = fetch(gateway.origin + PAGE);
  const [, response] = await once(gateway.backend, 'request');
  const hook = gateway.stop(0, 600);
  t.is(await Promise.race([hook, sleep(PAST_NOTICE_MS, 'waiting')]), 'waiting');
  response.end('finished');
  t.is(await (await answer).text(), 'finished');
  t.deepEqual(await hook, { code: 0, output: '' });
});

test('the hook ends at its deadline, although a request is in flight', async (t) => {
  const gateway = await readyGateway(t);
  const answer = fetch(gateway.origin + PAGE);
  const [, response] = await once(gateway.backend, 'request');
  t.deepEqual(await gateway.stop(0, 1), { code: 0, output: '' });
  response.end('late');
  t.is(await (await answer).text(), 'late');
});
