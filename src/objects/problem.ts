export type Reason =
  | 'InvalidSpec'
  | 'LimitExceeded'
  | 'InvalidMount'
  | 'BackendNotFound'
  | 'BackendNotAllowed'
  | 'RouteConflict'
  | 'InvalidCertificate'
  | 'CertificateConflict'
  | 'GatewayRejected';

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

export function distinct(problems: readonly Problem[]): Problem[] {
  return [...new Map(problems.map((problem) => [describeProblem(problem), problem])).values()];
}

const QUOTED_CHARACTERS = 120;

/** A user's value as it appears in a message: on one line, and short. */
export function quote(value: string): string {
  return JSON.stringify(value.length > QUOTED_CHARACTERS ? `${value.slice(0, QUOTED_CHARACTERS)}…` : value);
}
