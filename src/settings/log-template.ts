import { LOG_COMMANDS } from './log-commands.ts';
import { nearest, quote, Refusal } from './refusal.ts';

// As in Envoy, an argument runs to the first ")" that can end the command, so it may hold "%" and ")" itself.
const TOKEN = /%%|%([A-Z0-9_]+)(?:\(([^\n]*?)\))?(?::(\d{1,9}))?%|%/g;

/** Envoy rejects a whole listener over a bad format, so only commands that are known to be valid pass. */
export function readLogTemplate(text: string): string {
  for (const match of text.matchAll(TOKEN)) {
    try {
      checkToken(match);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      throw new Refusal(error.message, { path: '', line: text.slice(0, match.index).split('\n').length });
    }
  }
  return text;
}

function checkToken(match: RegExpExecArray): void {
  const [token, name, argument = '', length] = match;
  if (token === '%%') return;
  if (name === undefined) {
    const found = quote(match.input.slice(match.index, match.index + 30));
    throw new Refusal(`${found} is not a command; write %NAME% or %NAME(argument)%, or %% for a percent sign`);
  }
  if (name === 'COALESCE') {
    throw new Refusal(`${quote(token)} cannot be checked, so it is not supported; for headers, write %REQ(A?B)%`);
  }
  const command = LOG_COMMANDS.get(name);
  if (!command) {
    throw new Refusal(
      `${quote(token)} is not a command of Envoy; did you mean ${nearest(name, [...LOG_COMMANDS.keys()])}?`,
    );
  }
  const fix = `write it like %${name}${command.sample}%`;
  if (!command.argument.test(argument) || argument.includes('\0')) {
    throw new Refusal(`${quote(token)} ${argument ? 'has an unsupported argument' : 'needs an argument'}; ${fix}`);
  }
  if (length !== undefined && !command.takesLength) throw new Refusal(`${quote(token)} takes no length; ${fix}`);
}
