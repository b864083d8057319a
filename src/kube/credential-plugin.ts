import { type SpawnOptions, spawn } from 'node:child_process';
import type { RequestOptions } from 'node:https';
import { PassThrough } from 'node:stream';
import type { User } from '@kubernetes/client-node';
import { ExecAuth } from '@kubernetes/client-node/dist/exec_auth.js';

/** Returns a function that adds to a request the token or certificate from the user's `exec` plugin. */
export function credentialPlugin(user: User): (options: RequestOptions) => Promise<void> {
  const plugin = new ExecAuth();
  // The library would capture the plugin's prompt and give it no input. It has no option for that, so we replace the
  // function with which it starts the plugin. It still listens on `stderr`, and gets an empty stream there.
  Reflect.set(plugin, 'execFn', (command: string, args: string[] | undefined, options: SpawnOptions) => {
    const stdin = user.exec.interactiveMode === 'Never' ? 'ignore' : 'inherit';
    const child = spawn(command, args ?? [], { ...options, stdio: [stdin, 'pipe', 'inherit'] });
    return Object.assign(child, { stderr: new PassThrough() });
  });
  return (options) =>
    plugin.applyAuthentication(user, options).catch((error: NodeJS.ErrnoException) => {
      // A parser's message would quote the plugin's output, which may hold a token.
      const fault = error.code ? `cannot be started (${error.code}); install it` : 'gave no credential; run it by hand';
      throw new Error(`the credential plugin "${user.exec.command}" of the kubeconfig's user "${user.name}" ${fault}`);
    });
}
