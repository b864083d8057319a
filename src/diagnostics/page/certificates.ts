import type { CertificateReport, StatusReport } from '../reports.ts';
import { certificateProblems, firstFew, isAdvice } from '../wording.ts';
import { type Content, element, row, table } from './elements.ts';
import type { Reader } from './reader.ts';

const HEADINGS = ['Secret', 'Serves', 'Names', 'Expires'];

function certificateRow(certificate: CertificateReport): HTMLElement {
  const { secret, hosts, uncovered, dnsNames, notAfter } = certificate;
  const names = element('span', '', firstFew(dnsNames));
  if (uncovered.length > 0) names.append(element('div', 'bad', `lacks ${firstFew(uncovered)}`));
  const [expiry] = certificateProblems({ ...certificate, uncovered: [] });
  const tone = expiry && (isAdvice(expiry) ? 'waiting' : 'bad');
  return row(secret, HEADINGS, [secret, firstFew(hosts), names, element('span', tone ?? '', notAfter.slice(0, 10))]);
}

export function drawCertificates({ certificates }: StatusReport, reader: Reader): Content[] {
  if (certificates.length === 0) return [element('p', 'quiet', 'None is in service.')];
  const { shown, more = '' } = reader.someOf('certificates', certificates);
  return [table(HEADINGS, shown.map(certificateRow)), more];
}
