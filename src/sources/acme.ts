import type { Certificate } from '../api/certificate.ts';
import { invalid, type Problem } from '../api/problem.ts';
import type { Inputs } from '../inputs/inputs.ts';
import {
  type Claim,
  type Objection,
  type Owner,
  type Plan,
  type RulesOf,
  type Source,
  versionOfClaims,
} from '../model/claim.ts';
import { Collection } from '../model/collection.ts';
import { UNPROTECTED } from '../model/policy.ts';
import { type Action, CHALLENGE_PREFIX, finishRule } from '../model/rule.ts';
import { resolveBackend } from './backend.ts';
import { servedService } from './policies.ts';
import { readHost, readPath } from './validation.ts';

/** No object's name has a colon, so an owner with this in its name cannot be mistaken for a KIngress. */
const NAME_PREFIX = 'certificate:';

/** Whoever asks for a Certificate must route its HTTP-01 challenges. This source routes those of our Certificates. */
export class AcmeSource implements Source {
  readonly owners = new Collection<Owner>();
  readonly #inputs: Inputs;

  constructor(inputs: Inputs) {
    this.#inputs = inputs;
    inputs.certificates.onChange((certificateId, certificate) => {
      const id = certificateId.replace('/', `/${NAME_PREFIX}`);
      const challenged = certificate?.managed && certificate.challenges.length > 0;
      this.owners.set(id, challenged ? ownerOf(id, certificate) : undefined);
    });
  }

  plan(owner: Owner, _: RulesOf, objection?: Objection): Plan {
    return objection ? { claims: [], problems: [objection.problem] } : this.#planChallenges(owner);
  }

  versionOf(owner: Owner): string {
    return versionOfClaims(this.#certificateOf(owner)?.uid ?? '', this.#planChallenges(owner).claims);
  }

  #certificateOf({ namespace, name }: Owner): Certificate | undefined {
    return this.#inputs.certificates.get(`${namespace}/${name}`);
  }

  #planChallenges(owner: Owner): Plan {
    const inputs = this.#inputs;
    const { id, namespace } = owner;
    const identity = { namespace, name: NAME_PREFIX + owner.name, ownLabels: [], reportedLabels: {} };
    const service = { ...servedService(identity, inputs), ...UNPROTECTED, skipAuthorization: true };
    const claims = new Map<string, Claim>();
    const problems: Problem[] = [];
    let waiting: string | undefined;

    for (const [index, { url, ...solver }] of (this.#certificateOf(owner)?.challenges ?? []).entries()) {
      const field = `status.http01Challenges[${index}]`;
      const address = URL.parse(url);
      if (!address?.pathname.startsWith(CHALLENGE_PREFIX)) continue;
      const host = readHost(address.hostname, `${field}.url`, problems);
      const path = readPath(address.pathname, `${field}.url`, problems);
      if (!host || !path) continue;

      const reference = { ...solver, serviceNamespace: solver.serviceNamespace ?? '' };
      const resolution = resolveBackend(reference, { namespace, field, allowsHttp2: true, encrypted: false }, inputs);
      let action: Action = { type: 'unavailable' };
      if ('backend' in resolution) {
        const splits = [{ backend: resolution.backend, weight: 100, appendHeaders: [] }];
        action = { type: 'forward', splits, rewriteHost: undefined };
      } else if ('placeholderFor' in resolution) {
        problems.push(invalid(`${field}.serviceName`, 'the solver leads back to the gateway', 'check the issuer'));
      } else if (resolution.problem.reason === 'BackendNotFound') {
        // The issuer creates and deletes its solver's Service itself, so a missing one is a wait and not a problem.
        waiting ??= `the issuer has not started its solver yet: ${resolution.problem.detail}`;
      } else {
        problems.push(resolution.problem);
      }

      const match = { visibility: 'ExternalIP', pathType: 'prefix', path, headers: [] } as const;
      const placement = { owner: id, field, match, redirectToHttps: false, mount: undefined, probeHash: '0' };
      const rules = [
        ...(claims.get(host)?.rules ?? []),
        finishRule({ ...placement, service, action, delegated: false }),
      ];
      claims.set(host, { owner, host, mount: undefined, rules, tls: undefined, wantsCertificate: false });
    }
    return { claims: [...claims.values()], problems, waiting };
  }
}

function ownerOf(id: string, { namespace, name }: Certificate): Owner {
  return { kind: 'Certificate', id, namespace, name, createdAt: '', trust: 'controller', recordsKeys: false };
}
