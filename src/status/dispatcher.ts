import { isDeepStrictEqual } from 'node:util';
import type { DispatcherStatus } from '../api/dispatcher.ts';
import { PORTICO_API } from '../api/names.ts';
import { readyCondition } from '../api/status.ts';
import type { GatewayConfig } from '../envoy/config.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { ApiError } from '../kube/transport.ts';
import { fullHostOf, nameProblem, serviceFor } from '../sources/dispatcher/address.ts';
import { currentReady, type DispatcherSource, type ObservedDispatcher } from '../sources/dispatcher/source.ts';
import type { RouteFinder } from '../sources/kingress/backend-owners.ts';
import type { TableView } from '../table/table.ts';
import { verdictOn } from '../table/verdict.ts';
import type { Api } from './job.ts';
import { idleSplit, stateOf } from './kingress.ts';
import { type ConditionState, conditionOf, refusal, TRUE, unknown } from './kingress-status.ts';
import { routeProofs } from './probe.ts';
import type { Report, Reporter, Review } from './updater.ts';

export interface DispatcherReporterOptions {
  readonly source: DispatcherSource;
  readonly routes: RouteFinder;
  readonly table: TableView;
  readonly inputs: Inputs;
  readonly api: Api;
  config(): GatewayConfig;
}

/** Says what each Dispatcher's status should be. Before that, it has the Dispatcher's Service created. */
export class DispatcherReporter implements Reporter {
  readonly objects: Reporter['objects'];
  readonly #options: DispatcherReporterOptions;
  /** The versions that this process has written to. Until the watch brings the next one, a second write would fail. */
  readonly #superseded = new WeakSet<ObservedDispatcher>();

  constructor(options: DispatcherReporterOptions) {
    this.#options = options;
    this.objects = options.source.observed;
  }

  review(id: string): Review | undefined {
    const { source, routes, table, inputs, config } = this.#options;
    const observed = source.observed.get(id);
    if (!observed) return undefined;
    const { dispatcher } = observed;
    const decided = (report: Report | undefined): Review => ({ proofs: undefined, report: () => report });

    // A DomainMapping follows the address, so there is none while the name leads to something else.
    const nameless = nameProblem(dispatcher, routes, inputs);
    if (nameless) return decided(this.#report(observed, refusal([nameless]), undefined));
    if (!inputs.services.get(dispatcher.id)) return decided({ good: true, write: () => this.#createService(observed) });

    const host = fullHostOf(dispatcher, inputs.installation);
    const report = (state: ConditionState) => this.#report(observed, state, `http://${host}`);
    const { problems, served } = verdictOn(id, table, inputs);
    if (problems.length > 0) return decided(report(refusal(problems)));
    // A target proves its own rollouts, so Ready stands until the next generation or the next problem.
    if (currentReady(observed)?.status === 'True') return decided(report(TRUE));
    const waiting = idleSplit(served, inputs);
    if (waiting) return decided(report(unknown('Uninitialized', waiting)));
    return { proofs: routeProofs(served, config()), report: (progress) => report(stateOf(progress, 'Uninitialized')) };
  }

  #report(observed: ObservedDispatcher, state: ConditionState, url: string | undefined): Report | undefined {
    const { dispatcher, status: previous } = observed;
    const status: DispatcherStatus = {
      observedGeneration: dispatcher.generation,
      ...(url && { address: { url } }),
      conditions: [conditionOf('Ready', state, previous.conditions)],
    };
    if (isDeepStrictEqual(status, previous)) return undefined;
    return { good: state.status === 'True', write: () => this.#writeStatus(observed, status) };
  }

  async #createService(observed: ObservedDispatcher): Promise<void> {
    const { api, inputs } = this.#options;
    const { dispatcher } = observed;
    try {
      await api.save(serviceFor(dispatcher, inputs.installation));
    } catch (error) {
      // A Service of that name exists, and the watch will tell whose it is.
      if (error instanceof ApiError && error.status === 409) return;
      if (error instanceof ApiError && error.status >= 400 && error.status < 500 && error.status !== 429) {
        const fix = 'allow it, in the quota or policy that this names; it is tried again';
        const message = `metadata.name: Service "${dispatcher.id}" could not be created: ${error.message}; ${fix}`;
        await this.#report(observed, { status: 'False', reason: 'ServiceNotCreated', message }, undefined)?.write();
      }
      throw error;
    }
  }

  async #writeStatus(observed: ObservedDispatcher, status: DispatcherStatus): Promise<void> {
    if (this.#superseded.has(observed)) return;
    const { api } = this.#options;
    const { dispatcher, resourceVersion } = observed;
    const { namespace, name, uid } = dispatcher;
    const subject = { apiVersion: PORTICO_API, kind: 'Dispatcher', namespace, name, uid, resourceVersion };
    await api.writeStatus(subject, { address: null, ...status });
    this.#superseded.add(observed);

    const [before, now] = [readyCondition(observed.status), readyCondition(status)];
    if (now?.status === 'False' && now.message !== before?.message) {
      api.event(subject, 'Warning', now.reason ?? '', now.message ?? '');
    }
    if (now?.status === 'True' && before?.status !== 'True')
      api.event(subject, 'Normal', 'Ready', 'every path is served');
  }
}
