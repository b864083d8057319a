// The one type for everything that is wrong, from planning to a status, an Event, `doctor` and the page. It is put into
// words only at the end, by `describeProblem`.
import { REJECTIONS_NAME } from './names.ts';
import type { Subject } from './status.ts';

export interface Problem {
  /** The reason of the condition or of the Event. The manual lists them all. */
  readonly reason: string;
  /** The object at fault, where the context does not tell it. */
  readonly subject?: Subject;
  /** The YAML path of the offending field. */
  readonly field?: string | undefined;
  /** What is wrong, with the offending value. */
  readonly detail: string;
  /** What to do, unless the detail says so itself. */
  readonly fix?: string | undefined;
  /** What serves meanwhile, as a sentence. */
  readonly meanwhile?: string;
}

export function describeProblem({ field, detail, fix, meanwhile }: Problem): string {
  return `${field ? `${field}: ` : ''}${detail}${fix ? `; ${fix}` : ''}${meanwhile ? `. ${meanwhile}` : ''}`;
}

export function invalid(field: string, detail: string, fix: string): Problem {
  return { reason: 'InvalidSpec', field, detail, fix };
}

export function gatewayRejected(field: string, what: string, message: string): Problem {
  const fix = `correct what it names and report this as a bug, or delete the ConfigMap ${REJECTIONS_NAME} to try again`;
  return { reason: 'GatewayRejected', field, detail: `a gateway refused ${what}: ${message}`, fix };
}

export function internalError(error: unknown): Problem {
  const detail = `net-portico failed on this object: ${quote(String(error))}`;
  return { reason: 'InternalError', field: 'spec', detail, fix: 'report this as a bug' };
}

export function distinct(problems: readonly Problem[]): Problem[] {
  return [...new Map(problems.map((problem) => [describeProblem(problem), problem])).values()];
}

const QUOTED_CHARACTERS = 120;

/** A user's value as it appears in a message: on one line, and short. */
export function quote(value: string): string {
  return JSON.stringify(value.length > QUOTED_CHARACTERS ? `${value.slice(0, QUOTED_CHARACTERS)}…` : value);
}
