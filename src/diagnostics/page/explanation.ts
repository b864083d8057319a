import type { Explanation, StatusReport } from '../reports.ts';
import { stepsOf } from '../wording.ts';
import { type Address, linkTo, questionFor } from './address.ts';
import { type Content, element, keyed, type Tone } from './elements.ts';
import type { Answer } from './replica.ts';

/** Green is for a request that goes where it seems to be meant to go, by a route that is not in doubt. */
function toneOf({ served, servedIfAdmitted, missedMounts, wrongPort, route }: Explanation): Tone {
  if (!served) return servedIfAdmitted ? 'waiting' : 'bad';
  return missedMounts || wrongPort || route?.state === 'pending' || route?.state === 'failed' ? 'waiting' : 'good';
}

export function drawAnswer({ explanation }: Answer, address: Address, status: StatusReport | undefined): Content[] {
  if (typeof explanation === 'string') return [element('p', 'bad', explanation)];
  const { nearest, summary } = explanation;
  const steps = stepsOf(explanation).flatMap(([label, text]) => {
    const href = label === 'Nearest route' && nearest && linkTo({ ...address, question: questionFor(nearest) });
    const content = href ? keyed('nearest', Object.assign(element('a', '', text), { href })) : text;
    return [element('dt', '', label), element('dd', '', content)];
  });
  const headline =
    status?.readyGatewayPods.length === 0
      ? element('p', 'bad', `no gateway pod is ready; with one, ${summary}`)
      : element('p', toneOf(explanation), summary);
  return [headline, element('dl', '', ...steps)];
}
