import { Command } from 'commander';
import { exitWith } from '../test/harness/cluster/script.ts';
import { singleYaml, VERSION, writeReleaseFiles } from './release-files.ts';

const IMAGE = /^[a-z0-9][\w.:/-]*(@sha256:[0-9a-f]{64})?$/i;

const program = new Command('npm run -s release --')
  .description('Write the manifests as one YAML file, to standard output')
  .argument('<image>', 'the controller image, such as registry.example.com/net-portico:0.2.0')
  .option('--tag <tag>', "fail unless this Git tag is v and the package's version")
  .option('--out <folder>', 'write that file here instead, with the packaged chart, an SBOM and their checksums')
  .option('--sbom-source <source>', 'where Syft finds the image (default: registry:IMAGE)')
  .showHelpAfterError()
  .parse();
const [image = ''] = program.args;
const { tag, out, sbomSource } = program.opts<{ tag?: string; out?: string; sbomSource?: string }>();

if (!IMAGE.test(image)) program.error(`error: ${JSON.stringify(image)} is not an image name`);
if (tag !== undefined && tag !== `v${VERSION}`) {
  program.error(`error: the tag is ${tag}, but package.json has the version ${VERSION}; tag it v${VERSION}`);
}

if (out) {
  await exitWith(async () => {
    await writeReleaseFiles(out, image, sbomSource ?? `registry:${image}`);
    return 0;
  });
}
process.stdout.write(await singleYaml(image));
