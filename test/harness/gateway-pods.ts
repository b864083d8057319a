// Each gateway pod takes a change in its own time, so one answer through the Service says little.
import { waitFor } from './cluster/wait.ts';
import { listenerOf } from './pods.ts';

/** The backend or status that every ready gateway pod answers with; a list, if they differ. */
export async function everyGateway(portico, url, options) {
  const pods = portico.cluster.pods('portico-system', 'portico-gateway').filter(({ ready }) => ready);
  const answers = await Promise.all(pods.map((pod) => portico.reach(url, options, listenerOf(pod))));
  return new Set(answers).size === 1 ? answers[0] : answers;
}

export function answersWith(portico, url, expected) {
  return waitFor(`${url} to answer ${expected}`, async () => {
    const answer = await everyGateway(portico, url);
    if (answer !== expected) throw new Error(`it answers ${answer}`);
    return true;
  });
}
