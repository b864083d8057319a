// The leader asks each identity provider for its keys, again and again, and records them in a ConfigMap. Every replica
// configures its gateways from that record alone. So no request, gateway or restart ever waits for a provider.
import { isDeepStrictEqual } from 'node:util';
import { PROVIDERS_NAME } from '../../../api/names.ts';
import { Collection } from '../../../model/collection.ts';
import type { View } from '../../../reconciler/view.ts';
import type { Api, JobOptions } from '../../../status/job.ts';
import { type IdentityProvider, KUBERNETES_ISSUER } from '../identity-providers.ts';
import { discover, discoverCluster } from './discovery.ts';
import { ownSecret } from './provider.ts';
import type { Discovery, ProviderRecord } from './record.ts';

/** A token that is signed with a key which was not published in advance is refused for this long at most. */
const POLL_INTERVAL_MS = 10_000;
/** A provider that has never answered keeps Services closed, so it is asked more often. */
const FIRST_CONTACT_INTERVAL_MS = 2000;
/** A provider logs each check of the client secret as a failed sign-in, so they are rare. A secret may expire, though. */
const CLIENT_CHECK_INTERVAL_MS = { accepted: 3_600_000, refused: 60_000 };

/** Everything that asking one provider depends on. */
interface Question {
  readonly issuer: string;
  readonly discoveryUrl: string | undefined;
  readonly caSecret: string | undefined;
  readonly authorities: string[];
  readonly client: { readonly clientId: string; readonly clientSecret: string } | undefined;
}

interface Poll {
  readonly question: Question;
  readonly stopper: AbortController;
  timer?: NodeJS.Timeout;
  /** When the client secret is next to be checked, as a `Date.now()`. */
  clientCheckAt?: number;
}

/** One faulty document must not end sign-in, so the endpoints outlive an answer that lacks them. */
function withLastGood(answer: ProviderRecord, lastGood: Discovery | undefined): ProviderRecord {
  return lastGood ? { ...answer, discovery: { ...lastGood, ...answer.discovery } } : answer;
}

export class ProviderWatch {
  readonly #view: View;
  readonly #api: Api;
  readonly #polls = new Map<string, Poll>();
  /** The latest outcome of each poll. */
  readonly #answers = new Collection<ProviderRecord>();

  constructor(view: View, api: Api) {
    this.#view = view;
    this.#api = api;
  }

  jobs(): JobOptions[] {
    return [
      { purpose: 'follow the identity providers', delayMs: 0, plan: () => this.#planPolls() },
      { purpose: "record the identity providers' keys", delayMs: 0, plan: () => this.#planRecord() },
    ];
  }

  /** Asks every provider without waiting for its turn. */
  async askAll(): Promise<void> {
    await Promise.all([...this.#polls].map(([name, poll]) => this.#ask(name, poll)));
  }

  stop(): void {
    for (const name of this.#polls.keys()) this.#endPoll(name);
  }

  #planPolls() {
    const providers = this.#view.inputs.settings['identity-providers'];
    const asked = providers.length > 0 && this.#view.leading ? providers : [];
    const questions = new Map(asked.map((provider) => [provider.name, this.#questionFor(provider)]));
    return async () => {
      for (const [name, poll] of this.#polls) {
        if (!isDeepStrictEqual(poll.question, questions.get(name))) this.#endPoll(name);
      }
      for (const [name, question] of questions) {
        if (!question || this.#polls.has(name)) continue;
        const poll = { question, stopper: new AbortController() };
        this.#polls.set(name, poll);
        void this.#ask(name, poll);
      }
    };
  }

  /** There is no question while one of the provider's Secrets is still being read. */
  #questionFor(provider: IdentityProvider): Question | undefined {
    const { issuer, discoveryUrl, caSecret, clientId } = provider;
    const [ca, own] = [caSecret, provider.clientSecret].map((name) =>
      name ? ownSecret(name, this.#view.inputs) : undefined,
    );
    if (ca?.pending || own?.pending) return undefined;
    const clientSecret = own?.credentials?.clientSecret?.reveal();
    const client = clientId && clientSecret ? { clientId, clientSecret } : undefined;
    return { issuer, discoveryUrl, caSecret, authorities: [...(ca?.authorities ?? [])], client };
  }

  #endPoll(name: string): void {
    const poll = this.#polls.get(name);
    poll?.stopper.abort();
    clearTimeout(poll?.timer);
    this.#polls.delete(name);
    this.#answers.set(name, undefined);
  }

  async #ask(name: string, poll: Poll): Promise<void> {
    const { question, stopper } = poll;
    const outcome = await this.#discover(question, stopper.signal).then(
      (discovery) => ({ discovery }),
      (error: Error) => ({ problem: error.message }),
    );
    if (stopper.signal.aborted) return;
    const { problem: _, ...earlier } = this.#answers.peek(name) ?? {};
    const answer: ProviderRecord = { ...earlier, issuer: question.issuer, ...outcome };
    this.#answers.set(name, answer);
    const isKnown = answer.discovery ?? this.#view.inputs.providerRecords.peek(name)?.discovery;
    clearTimeout(poll.timer);
    poll.timer = setTimeout(() => void this.#ask(name, poll), isKnown ? POLL_INTERVAL_MS : FIRST_CONTACT_INTERVAL_MS);
    poll.timer.unref();
    if ('discovery' in outcome) await this.#checkClient(name, poll, outcome.discovery);
  }

  /** Otherwise the first user to sign in would be the one to find that the client secret is wrong. */
  async #checkClient(name: string, poll: Poll, { tokenIssuer, signIn }: Discovery): Promise<void> {
    const { client, authorities } = poll.question;
    if (!client || !signIn || Date.now() < (poll.clientCheckAt ?? 0)) return;
    poll.clientCheckAt = Date.now() + CLIENT_CHECK_INTERVAL_MS.refused;
    // A controller without sign-in never loads the OpenID client.
    const { ProviderClient } = await import('../sign-in/service/client.ts');
    const failure = await new ProviderClient({ ...signIn, ...client, tokenIssuer, authorities }).checkClient();
    const answer = this.#answers.peek(name);
    if (!answer || poll.stopper.signal.aborted || failure?.of === 'provider') return;
    const refusesClient = failure?.of === 'client';
    if (!refusesClient) poll.clientCheckAt = Date.now() + CLIENT_CHECK_INTERVAL_MS.accepted;
    const { refusesClient: _, ...rest } = answer;
    this.#answers.set(name, { ...rest, ...(refusesClient && { refusesClient }) });
  }

  async #discover(question: Question, signal: AbortSignal): Promise<Discovery> {
    const { issuer, caSecret, authorities } = question;
    if (caSecret && authorities.length === 0) throw new Error(`the Secret "${caSecret}" has no certificate in ca.crt`);
    if (issuer !== KUBERNETES_ISSUER) return discover(question, authorities, signal);
    const { readPath } = this.#api;
    if (!readPath) throw new Error('service-account tokens need a cluster, and there is none');
    return discoverCluster(readPath);
  }

  #planRecord() {
    const { inputs, leading } = this.#view;
    // The defaults may be standing in for the settings, and must not wipe out keys that cannot be fetched again just
    // now.
    if (!leading || !this.#view.settings.state.data) return undefined;
    const records = new Map<string, ProviderRecord>();
    for (const provider of inputs.settings['identity-providers']) {
      const recorded = inputs.providerRecord(provider);
      const answer = this.#answers.get(provider.name);
      const record = answer?.issuer === provider.issuer ? withLastGood(answer, recorded?.discovery) : recorded;
      if (record) records.set(provider.name, record);
    }
    if (isDeepStrictEqual(records, new Map(inputs.providerRecords.all()))) return undefined;
    const { resourceVersion } = inputs.configMaps.get(PROVIDERS_NAME) ?? {};
    const metadata = { namespace: inputs.installation.systemNamespace, name: PROVIDERS_NAME, resourceVersion };
    const data = Object.fromEntries([...records].map(([name, record]) => [name, JSON.stringify(record)]));
    return () => this.#api.save({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data });
  }
}
