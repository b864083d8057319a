// One call from a gateway, and its answer. protocol.ts has their form on the wire.
import type { ProviderConfig } from '../config.ts';
import type { Failure, ProviderClient } from './client.ts';
import type { Cookies, Keys } from './cookies.ts';

export interface Call {
  /** The address that the browser asked for. Its host has been checked to be a plain name. */
  readonly origin: string;
  readonly path: string;
  readonly isNavigation: boolean;
  readonly isOnAnyHost: boolean;
  readonly referer: string | undefined;
  readonly cookies: Cookies;
  readonly keys: Keys;
  readonly now: number;
}

export interface Answer {
  readonly status: number;
  /** The reason, for the gateway's log. */
  readonly refusal?: string;
  readonly location?: string;
  readonly page?: string;
  readonly text?: string;
}

export type Action = 'begin' | 'callback' | 'renew' | 'sign_out';

export interface Provider extends ProviderConfig {
  readonly client: ProviderClient;
  /** Counts an action, and logs its failure. */
  report(action: Action, failure?: Failure): void;
}

export const UNAVAILABLE: Answer = { status: 503, refusal: 'sign_in_unavailable' };
