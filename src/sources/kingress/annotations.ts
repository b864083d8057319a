import type { KIngress } from '../../api/kingress.ts';
import {
  DISABLE_HTTP2_ANNOTATION,
  MOUNT_ANNOTATION,
  PREFIX_ANNOTATION,
  REWRITE_ANNOTATION,
  STRAYS_ANNOTATION,
} from '../../api/names.ts';
import { quote } from '../../api/problem.ts';
import { nearest } from '../../config/refusal.ts';
import { parseBoolean } from '../../config/scalars.ts';

const KNOWN = [PREFIX_ANNOTATION, REWRITE_ANNOTATION, MOUNT_ANNOTATION, STRAYS_ANNOTATION, DISABLE_HTTP2_ANNOTATION];
/** This also matches a key with a mistyped domain, such as portico.knative.io. */
const OURS = /^\s*portico[./]/i;
const MISTAKES_SHOWN = 3;

export interface AnnotationMistake {
  readonly detail: string;
  readonly fix: string;
}

/** Annotations that are plainly meant for net-portico, and have no effect. */
export function annotationMistakes({ annotations, labels }: KIngress): AnnotationMistake[] {
  const mistakes = Object.keys(annotations)
    .filter((key) => OURS.test(key) && !KNOWN.includes(key))
    .slice(0, MISTAKES_SHOWN)
    .map((key) => ({
      detail: `the annotation ${quote(key)} is ignored`,
      fix: `the nearest is ${nearest(key, KNOWN)}`,
    }));
  for (const key of KNOWN.filter((each) => each in labels)) {
    mistakes.push({ detail: `the label "${key}" is ignored`, fix: 'make it an annotation' });
  }
  const http2 = annotations[DISABLE_HTTP2_ANNOTATION]?.trim();
  if (http2 && parseBoolean(http2) === undefined) {
    const detail = `${quote(http2)} in the annotation "${DISABLE_HTTP2_ANNOTATION}" is ignored`;
    mistakes.push({ detail, fix: 'write "true" or "false"' });
  }
  return mistakes;
}
