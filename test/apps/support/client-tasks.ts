// What a program does with each API through its official client. Each task takes the test and the URL of the mount.
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fetchNodePackages } from '../../harness/programs/sample-packages.ts';

const requireClient = createRequire(join(await fetchNodePackages(), 'package.json'));
const { OpenAI } = requireClient('openai');
const mcp = requireClient('@modelcontextprotocol/client');

export async function readChatStream(t, url) {
  const client = new OpenAI({ baseURL: `${url}v1`, apiKey: 'unused', maxRetries: 0 });
  const messages = [{ role: 'user', content: 'one two three' }];
  const request = { model: 'sample', messages, stream: true };
  const words = [];
  // The server holds each word back until the one before has arrived, so a gateway that buffers never finishes.
  for await (const chunk of await client.chat.completions.create(request, { signal: AbortSignal.timeout(60_000) })) {
    words.push(chunk.choices[0].delta.content);
    await fetch(`${url}next`, { method: 'POST' });
  }
  t.deepEqual(words, ['ONE', 'TWO', 'THREE']);
}

async function callTool(t, transport) {
  const client = new mcp.Client({ name: 'test', version: '1' });
  t.teardown(() => client.close());
  await client.connect(transport);
  const { content } = await client.callTool({ name: 'add', arguments: { a: 2, b: 40 } });
  t.like(content, [{ text: '42' }]);
}

export function callToolOverHttp(t, url) {
  return callTool(t, new mcp.StreamableHTTPClientTransport(new URL('mcp', url)));
}

export function callToolOverSse(t, url) {
  return callTool(t, new mcp.SSEClientTransport(new URL('sse', url)));
}

export async function signInAndCallTool(t, url) {
  const saved = {};
  const keep = (name) => (value) => {
    saved[name] = value;
  };
  // Nothing listens at the callback: the test reads the code from the redirect to it.
  const redirectUrl = 'http://localhost:7777/callback';
  const authProvider = {
    redirectUrl,
    clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: 'none' },
    clientInformation: () => saved.client,
    saveClientInformation: keep('client'),
    tokens: () => saved.tokens,
    saveTokens: keep('tokens'),
    codeVerifier: () => saved.verifier,
    saveCodeVerifier: keep('verifier'),
    discoveryState: () => saved.discovery,
    saveDiscoveryState: keep('discovery'),
    redirectToAuthorization: keep('signInUrl'),
  };
  const transport = () => new mcp.StreamableHTTPClientTransport(new URL('mcp', url), { authProvider });

  const anonymous = transport();
  await t.throwsAsync(callTool(t, anonymous), { instanceOf: mcp.UnauthorizedError });
  t.is(saved.signInUrl.href.split('?')[0], `${url}authorize`);
  const approval = await fetch(saved.signInUrl, { redirect: 'manual' });
  const callback = new URL(approval.headers.get('location'));
  t.is(callback.origin + callback.pathname, redirectUrl);
  await anonymous.finishAuth(callback.searchParams);
  await callTool(t, transport());
}
