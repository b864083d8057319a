import { REJECTIONS_NAME } from './names.ts';

export type Reason =
  | 'InvalidSpec'
  | 'LimitExceeded'
  | 'InvalidMount'
  | 'InvalidPolicy'
  | 'BackendNotFound'
  | 'BackendNotAllowed'
  | 'RouteConflict'
  | 'InvalidCertificate'
  | 'CertificateConflict'
  | 'GatewayRejected'
  | 'InvalidSettings'
  | 'InternalError';

/** Why part of an object cannot be served. */
export interface Problem {
  readonly reason: Reason;
  /** The YAML path of the offending field. */
  readonly field: string;
  /** What is wrong, with the offending value. */
  readonly detail: string;
  readonly fix: string;
}

export function describeProblem({ field, detail, fix }: Problem): string {
  return `${field}: ${detail}; ${fix}`;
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
