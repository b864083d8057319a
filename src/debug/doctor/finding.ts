export interface Finding {
  readonly check: string;
  /** Only `error` fails the command. */
  readonly level: 'ok' | 'warning' | 'error';
  readonly message: string;
  readonly fix?: string;
}

export function ok(check: string, message: string): Finding {
  return { check, level: 'ok', message };
}

export function warning(check: string, message: string, fix: string): Finding {
  return { check, level: 'warning', message, fix };
}

export function error(check: string, message: string, fix: string): Finding {
  return { check, level: 'error', message, fix };
}
