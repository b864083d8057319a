// What `explain` says of Dispatchers.
import type { Rule } from '../model/rule.ts';
import { matchesPath } from '../model/rules.ts';
import type { Dispatcher } from '../objects/dispatcher.ts';
import { hostsOf } from '../sources/dispatcher/address.ts';
import { readPaths } from '../sources/dispatcher/paths.ts';
import type { Inspection } from './inspection.ts';
import type { Inquiry } from './miss.ts';
import { describeOwner } from './wording.ts';

/** A DomainMapping is Ready although a path of its Dispatcher fails, so this returns what is wrong with that path. */
export function faultsBehind(inspection: Inspection, { dispatched, owner }: Rule): string[] {
  return dispatched && dispatched.owner !== owner ? faultsOf(inspection, dispatched.owner, dispatched.field) : [];
}

/** Why a request does not reach a rule of the Dispatcher that has its host, as its own name or by a DomainMapping. */
export function missedDispatchers(inspection: Inspection, inquiry: Inquiry): string[] {
  const { dispatchers, inputs, table } = inspection.view;
  const { request, host, matched } = inquiry;
  const onHost = new Set(table.host(host)?.won.map(({ dispatched }) => dispatched?.owner));
  return [...dispatchers.observed.all()].flatMap(([id, { dispatcher }]) => {
    const isOwnName = hostsOf(dispatcher, inputs.installation).includes(host);
    if (!isOwnName && !onHost.has(id)) return [];
    if (isOwnName && request.listener !== 'local') {
      return `${describeOwner(id)} serves ${host} cluster-locally only; call it from a pod, or give it a DomainMapping`;
    }
    return [...lackingHeaders(id, dispatcher, inquiry), ...(matched?.dispatched ? [] : faultsOf(inspection, id))];
  });
}

function faultsOf(inspection: Inspection, id: string, field = ''): string[] {
  const { state, message } = inspection.standing(id);
  const lines = state === 'failed' ? message.split('\n') : [];
  return lines.filter((line) => line.startsWith(field)).map((line) => `${describeOwner(id)} is not Ready: ${line}`);
}

/** The rules that would have got the request, had it had their headers. */
function lackingHeaders(id: string, { rules }: Dispatcher, { request, host, path, matched }: Inquiry): string[] {
  return readPaths(rules, []).flatMap(({ match }) => {
    if (!matchesPath(match, path) || match.path.length < (matched?.match.path.length ?? 0)) return [];
    const lacking = match.headers.filter(([name, value]) => request.headers[name] !== value);
    const wanted = lacking.map(([name, value]) => `"${name}: ${value}"`).join(' and ');
    return wanted ? `${describeOwner(id)} has a rule for ${host}${match.path} that needs the header ${wanted}` : [];
  });
}
