// Writes config/ as one YAML stream that runs the given image. The text is kept as it is, comments included.

import { readdirSync, readFileSync } from 'node:fs';
import { program } from 'commander';

const CONFIG = new URL('../config/', import.meta.url);
const PLACEHOLDER = /^(?: *#.*\n)*( *image: )net-portico:latest$/m;
const IMAGE = /^[a-z0-9][\w.:/-]*(@sha256:[0-9a-f]{64})?$/i;

program
  .name('npm run -s release --')
  .description('Write the manifests as one YAML file, to standard output')
  .argument('<image>', 'the controller image, such as registry.example.com/net-portico:0.1.0')
  .showHelpAfterError()
  .action((image: string) => {
    if (!IMAGE.test(image)) program.error(`error: ${JSON.stringify(image)} is not an image name`);
    const files = readdirSync(CONFIG).filter((name) => name.endsWith('.yaml'));
    const release = files
      .sort()
      .map((name) => `${readFileSync(new URL(name, CONFIG), 'utf8').trimEnd()}\n`)
      .join('---\n');
    if (!PLACEHOLDER.test(release)) program.error('error: config/ no longer names the image net-portico:latest');
    process.stdout.write(release.replace(PLACEHOLDER, `$1${JSON.stringify(image)}`));
  })
  .parse();
