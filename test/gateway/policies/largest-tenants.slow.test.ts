// No tenant takes the controller or a gateway near its memory limit, whatever it writes. SEED chooses other cases.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import test from 'ava';
import { parseAllDocuments } from 'yaml';
import { startBackend } from '../../harness/backend.ts';
import { reach, send } from '../../harness/client.ts';
import type {} from '../../harness/flooded-controller.ts';
import { LAYOUTS } from '../../harness/gateway.ts';
import { admitted } from '../../harness/largest-tenants.ts';
import { underLoad } from '../../harness/pods.ts';
import { inRepository } from '../../harness/programs/repository.ts';
import { startProvider } from '../../harness/provider.ts';

const SEED = Number(process.env.SEED ?? 20261231);
const TENANTS = ['one', 'two'];

function shipped(file) {
  const objects = parseAllDocuments(readFileSync(inRepository(file), 'utf8')).map((document) => document.toJS());
  const [{ resources, env }] = objects.find((object) => object?.kind === 'Deployment').spec.template.spec.containers;
  const nodeOptions = env.find(({ name }) => name === 'NODE_OPTIONS')?.value;
  return { limitMiB: 1024 * Number(/^(\d+)Gi$/.exec(resources.limits.memory)[1]), nodeOptions };
}

const [CONTROLLER, GATEWAY] = ['config/300-controller.yaml', 'config/301-gateway.yaml'].map(shipped);

for (const [index, [layout, shards]] of Object.entries(LAYOUTS).entries()) {
  test.serial(`${layout}: tenants at every limit at once take less than half of the memory`, async (t) => {
    t.timeout(300_000);
    const [{ address, port }, provider] = await Promise.all([startBackend(t, 'app'), startProvider(t)]);
    const base = {
      'route-shards': shards,
      'use-remote-address': 'true',
      'shared-hosts': 'apps.example.com',
      'identity-providers': JSON.stringify([provider.entry('corp')]),
    };
    const task = { base, backend: { address, port }, tenants: TENANTS, seed: SEED + index * TENANTS.length };
    // In a container, Node gives its heap half of the memory limit, and collects garbage accordingly.
    const NODE_OPTIONS = `${CONTROLLER.nodeOptions} --max-old-space-size=${CONTROLLER.limitMiB / 2}`;
    const program = new URL('../../harness/flooded-controller.js', import.meta.url);
    const controller = fork(program, [JSON.stringify(task)], { env: { ...process.env, NODE_OPTIONS }, execArgv: [] });
    const ended = once(controller, 'exit');
    t.teardown(() => (controller.connected && controller.disconnect()) || ended);
    const crashed = () => ended.then((how) => Promise.reject(new Error(`the controller ended with ${how}`)));
    const message = async () => (await Promise.race([once(controller, 'message'), crashed()]))[0];
    const gateway = await message();

    await underLoad(
      t,
      () => send(gateway, 'http://apps.example.com/next/app/'),
      async () => {
        controller.send('apply');
        const { reasons, routes, ...memory } = await message();
        t.log(memory);
        t.true(memory.controllerMiB < CONTROLLER.limitMiB / 2);
        t.true(memory.gatewayMiB < GATEWAY.limitMiB / 2);
        t.is(routes, 'in sync');
        t.true(reasons.includes('LimitExceeded'));
        t.false(reasons.includes('InternalError'));
      },
    );
    for (const name of TENANTS) {
      const options = { headers: await provider.bearer({ groups: [admitted(name)] }), maxHeaderSize: 2 ** 16 };
      t.is(await reach(gateway, `http://apps.example.com/${name}/first/`, options), 'app');
    }
  });
}
