// A label is easily lost, as when a platform's controller replaces a Service's labels. The Service is then as open as
// one that never had a policy, so only an Event can tell of it.

import type { KIngress } from '../api/kingress.ts';
import type { Labels } from '../api/manifest.ts';
import { POLICY_LABEL } from '../api/names.ts';
import { quote } from '../api/problem.ts';
import { placeForLabel, servingKey } from '../api/serving.ts';
import type { Subject } from '../api/status.ts';
import { type Selector, selects } from '../config/selector.ts';
import type { Inputs } from '../inputs/inputs.ts';
import type { KIngressSource } from '../sources/kingress/source.ts';
import { originOfEnforced } from '../sources/policies.ts';

type Announce = (subject: Subject, message: string) => void;

/** Each version of an object is looked at, so a label that stays for less than one pass is noticed too. */
export function watchForLostPolicies(inputs: Inputs, kingresses: KIngressSource, announce: Announce): void {
  const lost = (what: string, name: string) =>
    `${what} has lost its label ${POLICY_LABEL}, so the policy ${quote(name)} no longer protects it`;

  inputs.servingObjects.onChange((_, now, before) => {
    if (!now || now.policy || !before?.policy || before.uid !== now.uid) return;
    const { apiVersion, kind, namespace, name, uid } = now;
    const id = `${namespace}/${name}`;
    // A Knative Service's Route loses the label a moment after the Service, which has been announced.
    if (kind !== 'Service' && (kind !== 'Route' || inputs.servingObjects.peek(servingKey('Service', id)))) return;
    const message = `${lost(`${kind} "${id}"`, before.policy.name)}; if that is not meant, label ${placeForLabel(now)}`;
    announce({ apiVersion, kind, namespace, name, uid }, message);
  });

  kingresses.observed.onChange((id, now, before) => {
    const label = before?.kingress.policy;
    if (!now || now.kingress.policy || !label || before.kingress.uid !== now.kingress.uid) return;
    if (!isWrittenByHand(now.kingress, inputs)) return;
    const message = `${lost(`KIngress "${id}"`, label.name)}; if that is not meant, label it again`;
    announce(now.subject, message);
  });

  inputs.namespaces.onChange((name, now, before) => {
    if (!now || !before) return;
    const left = settingsLeft(before, now, inputs);
    if (left.length === 0) return;
    const message = `the labels of Namespace "${name}" have changed, so its Services are no longer under ${left.join(', ')}`;
    announce({ apiVersion: 'v1', kind: 'Namespace', namespace: '', name }, message);
  });
}

function isWrittenByHand({ id, origin }: KIngress, { servingObjects }: Inputs): boolean {
  return origin === 'manual' || (origin === 'route' && !servingObjects.peek(servingKey('Route', id)));
}

function settingsLeft(before: Labels, now: Labels, { settings }: Inputs): string[] {
  const isLeft = (selector: Selector | undefined) => selector && selects(selector, before) && !selects(selector, now);
  return [
    ...settings['enforced-policies'].flatMap((each, index) =>
      isLeft(each.namespaceSelector) ? originOfEnforced(index) : [],
    ),
    ...(isLeft(settings['require-policy']) ? ['require-policy'] : []),
  ];
}
