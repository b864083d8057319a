import {
  type ConditionState,
  conditionOf,
  currentReady,
  readyCondition,
  refusal,
  TRUE,
  unknown,
} from '../api/status.ts';
import { ApiError, hasStatus } from '../kube/transport.ts';
import { fullHostOf, nameProblem, serviceFor } from '../sources/dispatcher/address.ts';
import type { DispatcherSource, ObservedDispatcher } from '../sources/dispatcher/source.ts';
import type { RouteFinder } from '../sources/knative-routes.ts';
import { verdictOn } from '../table/verdict.ts';
import { idleSplit, routeProofs } from './probe.ts';
import { decided, type Reporter, type ReporterContext, stateOf, statusReport } from './updater.ts';

/** Says what each Dispatcher's status should be. Before that, it has the Dispatcher's Service created. */
export function dispatcherReporter(source: DispatcherSource, routes: RouteFinder, context: ReporterContext): Reporter {
  const { table, inputs, api, config } = context;

  function report(observed: ObservedDispatcher, state: ConditionState, url?: string) {
    const status = { ...(url && { address: { url } }), conditions: [conditionOf('Ready', state, observed.status)] };
    const recovery = 'every path is served';
    const onReady = () => {
      if (readyCondition(observed.status)?.status !== 'True') api.event(observed.subject, 'Normal', 'Ready', recovery);
    };
    return statusReport(api, observed, status, { removals: { address: null }, recovery, onReady });
  }

  async function createService(observed: ObservedDispatcher): Promise<void> {
    const { dispatcher } = observed;
    try {
      await api.save(serviceFor(dispatcher, inputs.installation));
    } catch (error) {
      // A Service of that name exists, and the watch will tell whose it is.
      if (hasStatus(error, 409)) return;
      if (error instanceof ApiError && error.status >= 400 && error.status < 500 && error.status !== 429) {
        const detail = `Service "${dispatcher.id}" could not be created: ${error.message}`;
        const fix = 'allow it, in the quota or policy that this names; it is tried again';
        await report(
          observed,
          refusal([{ reason: 'ServiceNotCreated', field: 'metadata.name', detail, fix }]),
        )?.write();
      }
      throw error;
    }
  }

  return {
    objects: source.observed,
    review(id) {
      const observed = source.observed.get(id);
      if (!observed) return undefined;
      const { dispatcher } = observed;
      // A DomainMapping follows the address, so there is none while the name leads to something else.
      const nameless = nameProblem(dispatcher, routes, inputs);
      if (nameless) return decided(report(observed, refusal([nameless])));
      if (!inputs.services.get(dispatcher.id)) return decided({ good: true, write: () => createService(observed) });

      const url = `http://${fullHostOf(dispatcher, inputs.installation)}`;
      const { problems, served } = verdictOn(id, table, inputs);
      if (problems.length > 0) return decided(report(observed, refusal(problems), url));
      // A target proves its own rollouts, so Ready stands until the next generation or the next problem.
      if (currentReady(observed)?.status === 'True') return decided(report(observed, TRUE, url));
      const waiting = idleSplit(served, inputs);
      if (waiting) return decided(report(observed, unknown('Uninitialized', waiting), url));
      return {
        proofs: routeProofs(served, config()),
        report: (progress) => report(observed, stateOf(progress, 'Uninitialized'), url),
      };
    },
  };
}
