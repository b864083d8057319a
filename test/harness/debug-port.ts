import { pino } from 'pino';
import { debugServer } from '../../src/diagnostics/server.ts';
import { serve } from './backend.ts';
import { send } from './client.ts';

/** The debug routes of a `startGateway`. */
export async function openDebugPort(
  t,
  { reconciler, adminSocket },
  { replica = 'test', isReady = () => true, ...more } = {},
) {
  const log = pino({ level: 'silent' });
  const statsEndpoint = () => ({ socketPath: adminSocket });
  const { address, port } = await serve(t, debugServer({ reconciler, replica, log, isReady, statsEndpoint, ...more }));
  const get = (path, options) => send({ address, http: port }, `http://localhost:${port}${path}`, options);
  return {
    port,
    get,
    async explain(url, { headers = {}, ...more } = {}) {
      const lines = Object.entries(headers).map(([name, value]) => ['header', `${name}: ${value}`]);
      return (await get(`/debug/explain?${new URLSearchParams([...Object.entries({ url, ...more }), ...lines])}`)).json;
    },
  };
}
