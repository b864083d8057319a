import test from 'ava';
import { describeField, parseTemplate, renderTemplate } from '../../../src/config/template.ts';

function render(text: string): string {
  const template = parseTemplate(text);
  return 'problem' in template ? template.problem : renderTemplate(template, (field) => `<${describeField(field)}>`);
}

test('the forms of domain-template render', (t) => {
  t.is(render('{{.Tag}}-{{ .Name }}.{{.Namespace}}.{{.Domain}}'), '<tag>-<name>.<namespace>.<domain>');
  t.is(render('{{index .Labels "flyte.org/project"}}'), '<label "flyte.org/project">');
  t.is(render('{{ index  .Annotations `a/b` }}/{{.Labels.team}}'), '<annotation "a/b">/<label "team">');
});

test('dashes trim the white space next to them', (t) => {
  t.is(render('a \n{{- .Name -}}\t b {{.Tag}} c'), 'a<name>b <tag> c');
});

test('anything else is a problem that says what to write', (t) => {
  t.is(render('{{.name}}'), '"{{.name}}" is not supported; did you mean .Name?');
  t.is(render('{{.Labels}}'), '"{{.Labels}}" is not supported; write {{index .Labels "key"}}');
  t.is(render('{{.Name.x}}'), '"{{.Name.x}}" is not supported; write {{.Name}}, which takes no key');
  t.is(render('/{{.Name}'), '"{{.Name}" is never closed; end it with }}');
  for (const text of ['{{if .Tag}}', '{{.Name | lower}}', '{{-.Name}}', '{{}}', '{{.Labels.a-b}}']) {
    t.regex(render(text), /is not supported; write \{\{\.Name\}\}, /);
  }
});
