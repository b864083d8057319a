// Ordinary requests and replies. A case picks one value for each trait; the first of each is the plainest.
import { METHODS } from 'node:http';
import { gzipSync } from 'node:zlib';

const BINARY = Buffer.from(Array.from({ length: 70_000 }, (_, index) => index % 251));
const LATIN = Buffer.from('naïve').toString('latin1');
const sized = (...chunks) => ({
  chunks,
  headers: { 'content-length': `${Buffer.concat(chunks.map((each) => Buffer.from(each))).length}` },
});
const words = (text) => text.trim().split(/\s+/);

export const TRAITS = {
  method: words(
    'GET HEAD POST PUT PATCH DELETE OPTIONS TRACE PROPFIND MKCALENDAR REPORT PURGE QUERY VERSION-CONTROL BAN',
  ),
  path: words(`/ /a/b/ //a//b /a%2Fb%2f /a%20b+c /%C3%A9%c3%a9 /%25%3F%23 /100% /%zz /a;v=1,2 /@a:b=$&!*'() /[1] /.a/..b/...
    /%41%7e /a/../b/./c /a\\b /{a}|^ /%00 /${LATIN}`),
  query: [
    '',
    ...words(`? ?a=1&a=2&b ?a=%2F%41+%00 ?u=http://x/../y?z ?a[]={"b":|^\\} ?%zz ?q=${LATIN} ?${'q'.repeat(9000)}`),
  ],
  requestHeaders: [
    {},
    { 'x-many': ['1', '2', '1'], accept: ['a/b', 'c/d'] },
    { 'cache-control': ['no-cache', 'no-store'], via: ['1.1 a', '1.1 b'] },
    { 'x-empty': '', accept: '', 'user-agent': '', authorization: '', 'accept-encoding': '' },
    { 'X-Mixed-Case': 'Value', x_under: '1', "x.!#$%&'*+^`|~": '%REQ(a)%' },
    { 'x-text': `a\tb  "c" ${LATIN}` },
    { range: 'bytes=0-1,5-', 'if-range': '"a"', 'if-none-match': 'W/"a", "b"' },
    { 'accept-encoding': 'gzip, br, zstd', 'content-encoding': 'gzip' },
    { cookie: Array.from({ length: 150 }, (_, index) => `c${index}="v, ${index}"`).join('; ') },
    { cookie: ['a=1', '__Host-b=2'] },
    { authorization: 'Basic YTpi', 'proxy-authorization': 'Basic YTpi', origin: 'null' },
    { referer: 'http://apps.example.com/other/page/?a' },
    { referer: 'android-app://com.example/' },
    { referer: 'http://other.test/#part' },
    {
      te: 'trailers',
      'max-forwards': '0',
      'grpc-timeout': '1H',
      traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`,
    },
    { 'x-forwarded-for': '192.0.2.1', 'x-request-id': 'mine', forwarded: 'for=192.0.2.1' },
    { 'x-envoy-internal': 'true', x_forwarded_for: '192.0.2.1' },
    { expect: '100-continue' },
  ],
  requestBody: [
    { chunks: [] },
    sized(''),
    sized('a=1'),
    sized(BINARY),
    { chunks: [''] },
    { chunks: ['a', BINARY, 'b'] },
    { chunks: ['a'], trailers: { checksum: '1' } },
  ],
  status: [200, 201, 204, 205, 206, 207, 299, 301, 304, 308, 401, 404, 418, 421, 426, 429, 500, 502, 503, 599],
  reason: [undefined, 'All Fine'],
  hints: [[], ['</a.css>; rel=preload'], ['</a.css>; rel=preload', '</b.css>; rel=preload']],
  replyHeaders: [
    {},
    { 'x-many': ['1', '2', '1'], vary: ['a', 'b'], 'cache-control': ['no-cache', 'private'] },
    { 'x-empty': '', 'content-type': '', etag: '' },
    { 'X-Mixed-Case': 'Value', x_under: '1', 'content-disposition': `attachment; filename="${LATIN}"` },
    { 'content-range': 'bytes 0-1/9', 'accept-ranges': 'bytes', etag: 'W/"a"' },
    { server: 'mine', date: 'Thu, 01 Jan 2015 00:00:00 GMT', via: '1.1 a', 'retry-after': '1' },
    {
      'set-cookie': Array.from(
        { length: 60 },
        (_, index) => `c${index}=a,b; Path=/x; Expires=Fri, 01 Jan 2100 00:00:00 GMT`,
      ),
    },
    { location: '/next', link: ['<a>; rel=a', '<https://other.test/>; rel=b'] },
    { location: 'https://other.test/%7e?a#b', 'www-authenticate': ['Basic realm="a"', 'Bearer'] },
    { 'access-control-allow-origin': '*', 'strict-transport-security': 'max-age=1', 'proxy-authenticate': 'Basic' },
  ],
  replyBody: [
    sized('text'),
    sized(''),
    sized(BINARY),
    { chunks: [] },
    { chunks: ['a', BINARY, 'b'] },
    { chunks: [gzipSync(BINARY)], headers: { 'content-encoding': 'gzip' } },
    { chunks: ['data: 1\n\n', 'data: 2\n\n'], streamed: true },
    { chunks: ['a'], trailers: { checksum: '1' } },
  ],
};

const PLAINEST = Object.fromEntries(Object.keys(TRAITS).map((trait) => [trait, 0]));

/** The cases that depart from the plainest in one trait. */
export const SINGLE_TRAITS = Object.entries(TRAITS).flatMap(([trait, values]) =>
  values.map((_, index) => ({ ...PLAINEST, [trait]: index })).slice(1),
);

/** The request and the reply of a case, which gives the index of each trait's value. */
export function trafficOf(choices, applicationProtocol) {
  const chosen = Object.fromEntries(Object.entries(choices).map(([trait, index]) => [trait, TRAITS[trait][index]]));
  const { path, query, requestHeaders, requestBody, status, reason, hints, replyHeaders, replyBody } = chosen;
  // Node's HTTP/1.1 server refuses the methods that it does not know.
  const method = applicationProtocol === 'HTTP/2' || METHODS.includes(chosen.method) ? chosen.method : 'POST';
  const body = [204, 205].includes(status) ? { chunks: [] } : replyBody;
  // A QUERY must say what its body is.
  const typed = method === 'QUERY' && { 'content-type': 'text/plain' };
  const headers = { ...requestHeaders, ...requestBody.headers, ...typed };
  return {
    request: { method, target: path + query, ...requestBody, headers },
    reply: { status, reason, hints, ...body, headers: { ...replyHeaders, ...body.headers } },
  };
}
