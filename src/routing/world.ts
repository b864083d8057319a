import type { Certificate } from '../objects/certificate.ts';
import type { Labels } from '../objects/kingress.ts';
import type { Installation } from '../objects/names.ts';
import type { Service } from '../objects/service.ts';
import type { KeyPair } from '../pki/key-pair.ts';
import type { Network } from '../settings/network.ts';
import type { Settings } from '../settings/settings.ts';
import type { Rule } from './rule.ts';

export interface SecretState {
  /** The newest content that can be served, which outlives a broken renewal. */
  readonly pair?: KeyPair;
  /** The certificates in `ca.crt`. */
  readonly authorities?: readonly string[];
  /** Why the present content cannot be served. */
  readonly problem?: string;
  /** Its content is still being fetched. */
  readonly pending?: true;
}

export interface Configuration {
  readonly settings: Settings;
  readonly network: Network;
  readonly installation: Installation;
  /** True in `dev` alone. */
  readonly loopbackBackends: boolean;
}

/** All that routing may read. The router records each call, and runs the caller again when the answer changes. */
export interface World extends Configuration {
  service(id: string): Service | undefined;
  /** Read only while a new generation has yet to take over: otherwise endpoints bypass the table. */
  hasEndpoints(service: string): boolean;
  namespaceLabels(name: string): Labels;
  secret(id: string): SecretState;
  /** The Certificates that may serve hosts of others than their Route, by a name that they list. */
  certificates(dnsName: string): readonly Certificate[];
  /** The rules that hold their keys on a host, in precedence. */
  rulesOf(host: string): readonly Rule[];
  /** Whether there is a CA with which to check Knative's own components. */
  hasUpstreamTrust(): boolean;
}
