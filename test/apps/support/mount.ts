// One sample as a process, at the manual's path, behind a real Envoy whose only setting is `shared-hosts`.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import type { Step } from '../../../src/cli/check/frameworks.ts';
import { tlsSecret } from '../../harness/certificates.ts';
import { currentIsolation } from '../../harness/cluster/isolation.ts';
import { scratchFolder } from '../../harness/command.ts';
import { startGateway } from '../../harness/gateway.ts';
import { route, service } from '../../harness/objects.ts';
import { waitFor } from '../../harness/wait.ts';
import { buildImage } from './image.ts';
import { sortSteps } from './recipes.ts';
import type { Sample } from './samples.ts';

export const JUPYTER_TOKEN = 'sample-token';

// Each test file has a network of its own, so these ports are free.
let nextPort = 8000;

/** Resolves to the URL of the mount, with its final slash. With a certificate, that is an HTTPS URL. */
export async function mount(t, sample: Sample, steps: readonly Step[] = [], certificate?): Promise<string> {
  // The samples listen on every address, as in a container, so they must not run in the machine's own network.
  currentIsolation();
  const { annotations, env, args, edits } = sortSteps(steps);
  const entryPoint = await buildImage(sample, edits);
  const gateway = await startGateway(t, {
    base: { 'shared-hosts': certificate ? '[{host: localhost, tls: {secret: apps-cert}}]' : 'localhost' },
    objects: certificate ? [tlsSecret('knative-serving', 'apps-cert', certificate)] : [],
  });
  const scheme = certificate ? 'https' : 'http';
  const url = `${scheme}://localhost:${gateway.ports[scheme]}/team/app`;
  const port = nextPort++;
  await serve(t, [...entryPoint, ...args], {
    HOME: await scratchFolder(t),
    PORT: String(port),
    PUBLIC_URL: url,
    JUPYTER_TOKEN,
    ...env,
  });
  await gateway.apply(
    service('team/app-00001', { address: '127.0.0.1', port }),
    route('team/app', 'app-00001', { annotations }),
  );
  await gateway.ready('team/app');
  return `${url}/`;
}

/** Runs a server until the test ends, and resolves once it listens. A test that fails shows the server's output. */
async function serve(t, [program, ...args], env) {
  // A shell leads the process group and outlives the server, so that one signal always ends all of its children.
  const script = '"$@"; echo "The server ended with $?"; exec sleep infinity';
  const child = spawn('sh', ['-c', script, 'sh', program, ...args], { env, detached: true, stdio: 'pipe' });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text) => {
      output += text;
    });
  }
  t.teardown(async () => {
    if (!t.passed) t.log(output.slice(-4000));
    process.kill(-child.pid, 'SIGKILL');
    await once(child, 'exit');
  });
  const ended = () => output.includes('The server ended with');
  await waitFor(`the server to listen on port ${env.PORT}`, () => ended() || listens(env.PORT));
  if (ended()) throw new Error(output);
}

async function listens(port) {
  const socket = connect(Number(port), '127.0.0.1');
  await once(socket, 'connect');
  socket.destroy();
  return true;
}
