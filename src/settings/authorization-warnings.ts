// What is wrong with the `extauthz-*` keys that name headers and cookies, taken together.
import { coversHeader, describePatterns } from './name-patterns.ts';
import { quote } from './refusal.ts';
import type { Settings } from './settings.ts';

const FOR_HTTP = ['extauthz-request-headers', 'extauthz-client-headers'] as const;
const FOR_ANY_PROTOCOL = ['extauthz-upstream-headers', 'extauthz-hidden-cookies'] as const;

export function authorizationWarnings(settings: Settings): string[] {
  const idle = (keys: readonly (typeof FOR_HTTP | typeof FOR_ANY_PROTOCOL)[number][], condition: string) =>
    keys
      .filter((key) => settings[key].length > 0)
      .map((key) => `${key}: ${quote(describePatterns(settings[key]))} has no effect; remove it, or set ${condition}`);
  if (!settings['extauthz-host']) return idle([...FOR_HTTP, ...FOR_ANY_PROTOCOL], 'extauthz-host');

  const names = (key: 'extauthz-request-headers' | 'extauthz-upstream-headers', header: string) =>
    settings[key].some((pattern) => coversHeader(pattern, header));
  if (settings['extauthz-protocol'] === 'grpc') {
    const lost = ['authorization', 'cookie'].filter((header) => names('extauthz-upstream-headers', header));
    return [
      ...idle(FOR_HTTP, 'extauthz-protocol to http or https'),
      ...lost.map((header) => `extauthz-upstream-headers: a grpc server never sees a client's ${header}; remove it`),
    ];
  }
  if (!names('extauthz-request-headers', 'cookie') || settings['extauthz-hidden-cookies'].length > 0) return [];
  return [
    "extauthz-request-headers: the server's cookies reach every application, which can replay them at its neighbours; name them in extauthz-hidden-cookies",
  ];
}
