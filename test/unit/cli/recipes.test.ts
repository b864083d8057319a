import { readFileSync } from 'node:fs';
import test from 'ava';
import { FRAMEWORKS, recipeOf } from '../../../src/cli/check/frameworks.ts';

const rows = readFileSync('docs/applications.md', 'utf8').split('\n');

test("the manual's table has each recipe that check gives", (t) => {
  for (const framework of FRAMEWORKS) {
    const row = rows.find((line) => line.startsWith(`| ${framework.name}`)) ?? '';
    const steps = recipeOf(framework, 'https://apps.example.com', '/team/app');
    for (const { where, set } of steps.filter((step) => step.where !== 'annotation')) {
      t.true(row.includes(`\`${set}\``), `${framework.name}: ${where}: ${set}`);
    }
    const keeps = steps.some(({ where }) => where === 'annotation');
    t.is(row.endsWith('| Yes |'), keeps, framework.name);
  }
});
