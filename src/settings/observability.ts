import { readTracingEndpoint } from '../config/addresses.ts';
import { quote, Refusal } from '../config/refusal.ts';
import { readFraction } from '../config/scalars.ts';
import { BOOLEAN, choice, optional, setting } from '../config/setting.ts';
import { readLogTemplate } from '../features/access-log/log-template.ts';

function readServiceName(text: string): string {
  if (/^\P{Cc}{1,253}$/u.test(text)) return text;
  throw new Refusal(`${quote(text)} is not a name; write up to 253 characters on one line`);
}

export const OBSERVABILITY = {
  'log-level': setting(choice('debug', 'info', 'warn', 'error'), {
    about: 'The least severe messages that the controller logs.',
    default: 'info',
  }),
  'enable-service-access-logging': setting(BOOLEAN, {
    about: 'Whether the gateway writes a line to its standard output for each request to a Service.',
    default: 'true',
  }),
  'access-log-format': setting(choice('text', 'json'), {
    about: `With \`json\`, each line is an object that includes the namespace, Service, revision, original path and trace
      id. It cannot be combined with \`service-access-log-template\`.`,
    default: 'text',
  }),
  'service-access-log-template': setting(
    { ...optional('an Envoy format string', readLogTemplate), verbatim: true },
    {
      about: `The \`text\` line, in Envoy's command operators. It is used as written, so end it with a newline. \`CEL\`
        may only look up an attribute, and \`COALESCE\` is not supported. Empty means Envoy's usual line.`,
      default: '',
      example: '%START_TIME% %REQ(:METHOD)% %REQ(:AUTHORITY)% %RESPONSE_CODE% %DURATION%\n',
    },
  ),
  'service-metrics': setting(BOOLEAN, {
    about: `Whether the gateways count requests and their latency for each Service. Prometheus, \`net-portico top\` and
      the debug page show the figures.`,
    default: 'false',
  }),
  'tracing-endpoint': setting(optional('an `http` or `https` URL', readTracingEndpoint), {
    about: `The OTLP collector that receives the gateway's spans. For \`http/protobuf\`, include the path, which is
      usually /v1/traces. An \`https\` collector is verified with the system roots of the gateway's image. Empty turns tracing off.`,
    default: '',
    example: 'http://collector.observability.svc:4317',
  }),
  'tracing-protocol': setting(choice('grpc', 'http/protobuf'), {
    about: 'How spans travel to the collector.',
    default: 'grpc',
  }),
  'tracing-sampling-rate': setting(
    { accepts: 'a number from 0 to 1', read: readFraction },
    {
      about: 'The share of requests that get a trace. A `traceparent` header can decline a trace, but not force one.',
      default: '1.0',
    },
  ),
  'tracing-service-name': setting(
    { accepts: 'a name', read: readServiceName },
    {
      about:
        "The `service.name` of the gateway's spans. The default is Kourier's, so that dashboards survive a migration.",
      default: 'kourier-knative',
    },
  ),
};
