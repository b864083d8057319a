// What a client or a cache sends back after it got a compressed response.
import test from 'ava';
import { startBackend } from '../../harness/backend.ts';
import { service } from '../../harness/objects.ts';
import { shaped, trafficScenarios, waysInto, withEveryWayIn } from '../../harness/shaped-traffic.ts';

const scenario = trafficScenarios(test, {});
const DOCUMENT = 'word '.repeat(200);
const GZIP = { 'accept-encoding': 'gzip' };

/** A document whose ETag is in the query. Like many applications, this one compares tags letter by letter. */
function serveDocument({ method, url, headers }, response) {
  const etag = new URL(url, 'http://document').searchParams.get('etag');
  const lists = (name) => headers[name]?.split(', ').includes(etag);
  const answer = (status, body?, more?) => response.writeHead(status, { etag, vary: 'Origin', ...more }).end(body);
  const asText = { 'content-type': 'text/plain' };
  if (headers['if-match'] && !lists('if-match')) return answer(412);
  if (headers.if && headers.if !== `([${etag}])`) return answer(412);
  if (lists('if-none-match')) return answer(method === 'GET' ? 304 : 412);
  if (method === 'PUT') return answer(204);
  if (!headers.range || (headers['if-range'] && !lists('if-range'))) return answer(200, DOCUMENT, asText);
  return answer(206, DOCUMENT.slice(500), { ...asText, 'content-range': 'bytes 500-999/1000' });
}

async function applyDocument(t, gateway, name, shape = shaped) {
  const backend = await startBackend(t, 'document', { handle: serveDocument });
  await gateway.apply(service(`shop/${name}-1`, backend), shape(`shop/${name}`, { compress: true }, `${name}-1`));
}

scenario('the ETag of a compressed response passes every condition that the original does', async (t, { gateway }) => {
  await applyDocument(t, gateway, 'edited', withEveryWayIn);
  for (const root of waysInto('shop/edited')) {
    for (const original of ['"7"', 'W/"7"', 'unquoted', '"7-gzip"']) {
      const url = `${root}?${new URLSearchParams({ etag: original })}`;
      const { headers } = await gateway.send(url, { headers: GZIP });
      const { etag } = headers;
      t.like(headers, { 'content-encoding': 'gzip', 'x-portico-etag': undefined });
      // Only a weak tag may stand for two different bodies.
      t.deepEqual([etag.startsWith('W/'), etag === original], Array(2).fill(original.startsWith('W/')), etag);

      const put = (conditions) => gateway.reach(url, { method: 'PUT', headers: conditions });
      for (const tags of [etag, original, `"6", ${etag}`]) t.is(await put({ 'if-match': tags }), 204, tags);
      t.is(await put({ if: `([${etag}])` }), 204);
      t.is(await put({ 'if-match': `6${etag}` }), 412);
      t.is(await put({ 'if-none-match': etag }), 412);

      for (const held of [etag, original]) {
        const revalidated = await gateway.send(url, { headers: { ...GZIP, 'if-none-match': `"6", ${held}` } });
        t.like(revalidated, { status: 304, headers: { etag: held, vary: 'Origin, Accept-Encoding' } });
      }
    }
  }
});

scenario('compressed and uncompressed copies are never taken for one another', async (t, { gateway }) => {
  await applyDocument(t, gateway, 'mixed');
  const get = (headers) => gateway.send('http://mixed.test/?etag=%227%22', { headers });
  const { etag } = (await get(GZIP)).headers;
  t.like(await get({ 'if-none-match': etag }), { status: 200, body: DOCUMENT, headers: { etag: '"7"' } });

  const rest = { ...GZIP, range: 'bytes=500-' };
  for (const headers of [rest, { ...rest, 'if-range': '"7"' }, { ...rest, 'if-match': '"7"' }]) {
    t.like(await get(headers), { status: 206, body: DOCUMENT.slice(500), headers: { etag: '"7"' } });
  }
  t.like(await get({ ...rest, 'if-range': etag }), { status: 200, headers: { etag, 'content-encoding': 'gzip' } });
});
