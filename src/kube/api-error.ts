/** A request that failed. `status` is the HTTP status, or 0 when no complete answer came. */
export class ApiError extends Error {
  override readonly name = 'ApiError';
  readonly status: number;
  readonly retryAfterMs: number | undefined;

  constructor(status: number, message: string, retryAfterMs?: number) {
    super(message);
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }
}

export class DeadlineError extends ApiError {
  constructor(request: string, timeoutMs: number) {
    super(0, `${request}: the API server did not finish answering within ${timeoutMs / 1000} s`);
  }
}

export function isNotFound(error: unknown): boolean {
  return error instanceof ApiError && error.status === 404;
}
