// One call from a gateway, and its answer. protocol.ts has their form on the wire.
import type { ProviderConfig } from '../config.ts';
import type { Failure, ProviderClient } from './client.ts';
import type { Cookies, Keys } from './cookies.ts';

/** What the service has from its Secret. */
export interface Configured {
  readonly keys: Keys;
  readonly signInOrigin: string | undefined;
  readonly providers: readonly Provider[];
}

export interface Call extends Configured {
  /** The address that the browser asked for. Its host has been checked to be a plain name. */
  readonly origin: string;
  readonly path: string;
  readonly isNavigation: boolean;
  readonly isOnAnyHost: boolean;
  readonly referer: string | undefined;
  readonly cookies: Cookies;
  readonly now: number;
}

export interface Answer {
  readonly status: number;
  /** The reason, for the gateway's log. */
  readonly refusal?: string;
  readonly location?: string;
  readonly page?: string;
  readonly text?: string;
  /** The lines of Set-Cookie. */
  readonly cookies?: string[];
}

export const ACTIONS = ['begin', 'callback', 'renew', 'sign_out'] as const;

export interface Provider extends ProviderConfig {
  readonly client: ProviderClient;
  /** Counts an action, and logs its failure. */
  report(action: (typeof ACTIONS)[number], failure?: Failure): void;
}

export const UNAVAILABLE: Answer = { status: 503, refusal: 'sign_in_unavailable' };
