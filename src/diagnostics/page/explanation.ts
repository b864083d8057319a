import type { Explanation, StatusReport } from '../reports.ts';
import { stepsOf } from '../wording.ts';
import { type Address, linkTo, questionFor } from './address.ts';
import { type Content, element, find, keyed } from './elements.ts';
import { ofInstallation } from './problems.ts';
import type { Answer } from './replica.ts';
import type { Traffic } from './traffic.ts';

interface Surroundings {
  readonly address: Address;
  readonly status: StatusReport | undefined;
  readonly traffic: Traffic;
}

/** What may fail a request that the table lets through. */
function doubtsAbout({ authorization, route }: Explanation, { status, traffic }: Surroundings): string[] {
  const isLimited = route?.policies?.some(({ demands }) => demands.some(({ field }) => field === 'rateLimit'));
  return [
    ...traffic.failuresOf(route?.service).map(({ detail }) => detail),
    authorization ? 'the authorization server may refuse it' : '',
    isLimited ? 'its rate limit may be spent' : '',
    status && ofInstallation(status).length > 0 ? 'the gateways may hold another table; see the problems' : '',
  ].filter(Boolean);
}

/** Green is for a request that goes where it seems to be meant to go, and that nothing puts in doubt. */
function drawHeadline(explanation: Explanation, surroundings: Surroundings): Content {
  const { summary, served, servedIfAdmitted, missedMounts, wrongPort, route } = explanation;
  if (surroundings.status?.readyGatewayPods.length === 0) {
    return element('p', 'bad', `no gateway pod is ready; with one, ${summary}`);
  }
  if (!served && !servedIfAdmitted) return element('p', 'bad', summary);
  const doubts = doubtsAbout(explanation, surroundings);
  if (doubts.length > 0) return element('p', 'waiting', `${summary}, but ${doubts.join(', and ')}`);
  const isSure = served && !missedMounts && !wrongPort && route?.state !== 'pending' && route?.state !== 'failed';
  return element('p', isSure ? 'good' : 'waiting', summary);
}

/** What asks a question may be redrawn or scrolled away by the answer, so the focus goes to the answer. */
export function focusAnswer(): void {
  find('#explain', HTMLElement).scrollIntoView({ block: 'nearest' });
  find('#explanation', HTMLElement).focus();
}

export function drawAnswer({ explanation }: Answer, surroundings: Surroundings): Content[] {
  if (typeof explanation === 'string') return [element('p', 'bad', explanation)];
  const { nearest } = explanation;
  const steps = stepsOf(explanation).flatMap(([label, text]) => {
    const href =
      label === 'Nearest route' && nearest && linkTo({ ...surroundings.address, question: questionFor(nearest) });
    const link = href && keyed('nearest', Object.assign(element('a', '', text), { href, onclick: focusAnswer }));
    return [element('dt', '', label), element('dd', '', link || text)];
  });
  return [drawHeadline(explanation, surroundings), element('dl', '', ...steps)];
}
