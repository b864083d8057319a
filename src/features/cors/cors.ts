import { readHeaderName, readToken } from '../../config/http-names.ts';
import { checkLimit, quote, Refusal, readAt } from '../../config/refusal.ts';
import { isHostname, readBoolean, readDurationMs } from '../../config/scalars.ts';
import { itemsOf, readText, readTexts, type YamlValue } from '../../config/yaml-value.ts';
import { TRUSTED_ORIGIN } from '../../envoy/headers.ts';
import { HELPERS, luaFilter, luaModule, luaSet, runScript } from '../../envoy/lua/builder.ts';
import { firstOf } from '../../model/policy.ts';
import type { Rule } from '../../model/rule.ts';
import { fixedFilter } from '../feature.ts';
import { fieldsIn, listSchema, OVERRULED, objectSchema, type PolicyField, textSchema } from '../policy-field.ts';

/** In each of the lists, `*` stands for any. */
interface Cors {
  /** Origins are spelt as a browser sends them, but a host may begin with `*.`. */
  readonly allowOrigins: readonly string[];
  readonly allowMethods: readonly string[];
  readonly allowHeaders: readonly string[];
  readonly exposeHeaders: readonly string[];
  readonly allowCredentials: boolean;
  readonly maxAgeMs: number | undefined;
}

const MAX_ITEMS = 64;
const MAX_ORIGIN_CHARACTERS = 300;
/** No browser keeps the answer to a preflight for longer. */
const MAX_AGE_HOURS = 24;

const SCHEMA = objectSchema(
  {
    description: 'Lets pages of other origins call the Service. The gateway answers preflights itself.',
    required: ['allowOrigins'],
    rules: [
      {
        rule: "!(has(self.allowCredentials) && self.allowCredentials && '*' in self.allowOrigins)",
        message: 'with allowCredentials, "*" would let any site act as your users; list the origins',
      },
    ],
  },
  {
    allowOrigins: {
      ...listSchema(
        `The origins that may call, such as https://shop.example. A host may begin with "*.", and "*" alone means any
          origin.`,
        MAX_ITEMS,
        textSchema(MAX_ORIGIN_CHARACTERS),
      ),
      minItems: 1,
    },
    allowMethods: listSchema('The methods that they may use, or "*".', MAX_ITEMS, textSchema(128)),
    allowHeaders: listSchema('The request headers that they may send, or "*".', MAX_ITEMS, textSchema(128)),
    exposeHeaders: listSchema('The response headers that their scripts may read, or "*".', MAX_ITEMS, textSchema(128)),
    allowCredentials: { description: 'Whether they may send cookies. The default is false.', type: 'boolean' },
    maxAge: {
      description: `How long a browser may keep the answer to a preflight, such as 10m, up to 24h. A bare number is
        seconds.`,
      'x-kubernetes-int-or-string': true,
    },
  },
);

function readCors(value: YamlValue): Cors {
  const fields = fieldsIn(value, SCHEMA);
  const allowCredentials = fields.get('allowCredentials');
  const maxAge = fields.get('maxAge');
  const cors = {
    allowOrigins: readItems(fields.get('allowOrigins'), readOrigin),
    allowMethods: readItems(fields.get('allowMethods'), (text) => readToken(text, 'method').toUpperCase()),
    allowHeaders: readItems(fields.get('allowHeaders'), readHeaderName),
    exposeHeaders: readItems(fields.get('exposeHeaders'), readHeaderName),
    allowCredentials: allowCredentials ? readText(allowCredentials, readBoolean) : false,
    maxAgeMs: maxAge && readText(maxAge, readMaxAgeMs),
  };
  if (cors.allowOrigins.length === 0) {
    throw new Refusal('has no allowOrigins; list at least one, such as https://shop.example', value);
  }
  if (cors.allowCredentials && cors.allowOrigins.includes('*')) {
    const message = '"*" with allowCredentials would let any site act as your users; list the origins';
    throw new Refusal(message, fields.get('allowOrigins'));
  }
  if (cors.allowCredentials && cors.exposeHeaders.includes('*')) {
    throw new Refusal('browsers ignore "*" with allowCredentials; list the headers', fields.get('exposeHeaders'));
  }
  return cors;
}

function readItems(list: YamlValue | undefined, readItem: (text: string) => string): string[] {
  if (list) readAt(list, () => checkLimit(itemsOf(list).length, MAX_ITEMS, 'items'));
  return [...new Set(readTexts(list, readItem))];
}

function readOrigin(text: string): string {
  if (text === '*') return text;
  const written = text.startsWith('*.') ? `https://${text}` : text;
  const [, scheme, wildcard = '', authority] = /^([a-z][a-z\d+.-]*):\/\/(\*\.)?([^/?#@\\\s]+)\/?$/i.exec(written) ?? [];
  // The URL parser spells a host as a browser does: in Punycode, and without its scheme's default port.
  const url = scheme && text.length <= MAX_ORIGIN_CHARACTERS && URL.parse(`${scheme}://${authority}`);
  if (url && (isHostname(url.hostname.replaceAll('_', 'a')) || (url.hostname.startsWith('[') && !wildcard))) {
    return `${url.protocol}//${wildcard}${url.host.toLowerCase()}`;
  }
  const fix = 'write a scheme and a host without a path, as in https://shop.example or https://*.shop.example:8443';
  throw new Refusal(`${quote(text)} is not an origin; ${fix}`);
}

/** A bare number is seconds, as in the header itself and in Gateway API. */
function readMaxAgeMs(text: string): number {
  const ms = readDurationMs(/^\d+$/.test(text) ? `${text}s` : text);
  if (ms > MAX_AGE_HOURS * 3_600_000) throw new Refusal(`${quote(text)} is too long; the limit is ${MAX_AGE_HOURS}h`);
  return ms;
}

// Envoy's own CORS filter sends no Vary, and lets an application's headers allow an origin that the policy does not.
const SCRIPT = luaModule(new URL('cors.lua', import.meta.url), { TRUSTED_ORIGIN }, [HELPERS]);
const SCRIPT_NAME = 'policy';

/** Every gRPC-Web client sends the first of these and reads the second, so a policy need not list them. */
const GRPC_WEB_REQUEST_HEADERS = ['content-type', 'grpc-timeout', 'x-grpc-web', 'x-user-agent'];
const GRPC_WEB_RESPONSE_HEADERS = ['grpc-message', 'grpc-status', 'grpc-status-details-bin'];

function filterSettingsOf(rule: Rule) {
  const cors = firstOf(rule, 'cors');
  if (!cors) return undefined;
  const grpcWeb = firstOf(rule, 'grpcWeb');
  const isWildcard = (origin: string) => origin.includes('*.');
  const wildcards = cors.allowOrigins.filter(isWildcard).map((origin) => {
    const [head = '', tail = ''] = origin.split('*');
    return { head, tail };
  });
  return runScript(SCRIPT_NAME, {
    cors: {
      origins: luaSet(cors.allowOrigins.filter((each) => !isWildcard(each))),
      wildcards,
      methods: headerValue(cors.allowMethods),
      headers: headerValue([...cors.allowHeaders, ...(grpcWeb ? GRPC_WEB_REQUEST_HEADERS : [])]),
      expose: headerValue([...cors.exposeHeaders, ...(grpcWeb ? GRPC_WEB_RESPONSE_HEADERS : [])]),
      credentials: cors.allowCredentials,
      max_age: cors.maxAgeMs === undefined ? '' : String(Math.ceil(cors.maxAgeMs / 1000)),
    },
  });
}

function headerValue(items: readonly string[]): string {
  return items.includes('*') ? '*' : [...new Set(items)].join(', ');
}

export const CORS: PolicyField<'cors', Cors> = {
  name: 'cors',
  schema: SCHEMA,
  read: readCors,
  hashed({ allowOrigins, allowMethods, allowHeaders, exposeHeaders, allowCredentials, maxAgeMs }) {
    return { allowOrigins, allowMethods, allowHeaders, exposeHeaders, allowCredentials, maxAgeMs };
  },
  explain(cors, { rule, list }) {
    if (cors !== firstOf(rule, 'cors')) return OVERRULED;
    const origins = cors.allowOrigins.includes('*') ? 'any origin' : list(cors.allowOrigins);
    return `pages of ${origins} may call${cors.allowCredentials ? ', with cookies' : ''}`;
  },
  filters: [
    fixedFilter(luaFilter('portico.cors', SCRIPT, { scriptName: SCRIPT_NAME }), {
      scope: 'policy',
      route: filterSettingsOf,
      // A browser follows no redirect of a preflight, so routes that redirect answer preflights too.
      redirect: filterSettingsOf,
    }),
  ],
};
