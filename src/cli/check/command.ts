import { Command, InvalidArgumentError } from 'commander';
import { examples, outputOption, print } from '../terminal.ts';
import { reportText } from './report.ts';

const EXIT_CODES = { ok: 0, 'needs-setting': 1, unknown: 2 };

function mountedUrl(text: string): URL {
  const url = URL.parse(text);
  if (url && /^https?:$/.test(url.protocol) && url.pathname !== '/') return url;
  throw new InvalidArgumentError('Expected the URL of a mount or of a page in it: https://apps.example.com/shop/cart/');
}

/** An error must not repeat the line, which may hold a token. */
function headersOf(lines: readonly string[]): Record<string, string> {
  const pairs = lines.map((line, index) => {
    const [, name, value = ''] = /^([\w-]+) *:(.*)$/.exec(line.trim()) ?? [];
    if (!name) throw new Error(`header ${index + 1} of -H is not one line of the form "Name: value"`);
    return [name.toLowerCase(), value.trim()];
  });
  return Object.fromEntries(pairs);
}

export function checkCommand(): Command {
  const help = examples(
    {
      'Why does my application misbehave at its path?': 'net-portico check https://apps.example.com/shop/cart/',
      'A page that needs a token':
        'net-portico check https://apps.example.com/shop/cart/docs -H "Authorization: Bearer $T"',
    },
    '0 if it found no problem; 1 if the application needs a setting; 2 if it cannot tell',
  );
  return new Command('check')
    .description('say what an application needs to work at its path; takes no cluster rights')
    .argument('<url>', 'its mount, or a page in it; only GET and HEAD are sent, and only to that origin', mountedUrl)
    .option(
      '-H, --header <line>',
      'a header for requests inside the mount, as "Name: value"; may be repeated',
      (line, lines: string[] = []) => [...lines, line],
    )
    .addOption(outputOption())
    .addHelpText('after', help)
    .action(async (url: URL, { header = [], output }: { header?: string[]; output: string }) => {
      const { check } = await import('./check.ts');
      const report = await check(url, headersOf(header));
      print(output, report, reportText);
      process.exitCode = EXIT_CODES[report.verdict];
    });
}
