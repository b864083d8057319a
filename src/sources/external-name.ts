import { BlockList, isIPv4, isIPv6 } from 'node:net';
import { INTERNAL_SERVICE, type Installation, PRIVATE_SERVICE, PUBLIC_SERVICE } from '../objects/names.ts';

const gatewayLocal = new BlockList();
gatewayLocal.addSubnet('0.0.0.0', 8);
gatewayLocal.addSubnet('127.0.0.0', 8);
gatewayLocal.addSubnet('169.254.0.0', 16);
gatewayLocal.addSubnet('::', 127, 'ipv6');
gatewayLocal.addSubnet('fe80::', 10, 'ipv6');

const LOCAL_NAME = /(?:^|\.)(?:localhost|localhost\.localdomain|ip6-localhost|ip6-loopback)$/;
/** Wildcard DNS services resolve such a name to the address inside it. */
const EMBEDDED_ADDRESS = /(?:^|[.-])(?:127(?:[.-]\d{1,3}){3}|169[.-]254(?:[.-]\d{1,3}){2}|0(?:[.-]0){3})(?:[.-]|$)/;
/** Two of them also read eight hexadecimal digits, which under any other domain are more likely a hash. */
const EMBEDDED_HEX = /(?:^|[.-])(?:7f[\da-f]{6}|a9fe[\da-f]{4}|0{8})\.(?:nip|sslip)\.io$/;

/** Those services write an IPv6 address with dashes for colons. */
function spellsLocalIpv6(label: string): boolean {
  const address = label.replaceAll('-', ':');
  return isIPv6(address) && gatewayLocal.check(address, 'ipv6');
}

/** Whether a host name spells a loopback or link-local address, in any notation that a resolver reads. */
export function spellsLocalAddress(hostname: string): boolean {
  if ([LOCAL_NAME, EMBEDDED_ADDRESS, EMBEDDED_HEX].some((pattern) => pattern.test(hostname))) return true;
  if (hostname.split('.').some(spellsLocalIpv6)) return true;
  // The URL parser reads the decimal, octal, hexadecimal and short forms of an IPv4 address.
  const address = URL.parse(`http://${hostname}`)?.hostname ?? '';
  return isIPv4(address) && gatewayLocal.check(address);
}

export function namesOurGateway(hostname: string, { gatewayNamespace, clusterDomain }: Installation): boolean {
  return [INTERNAL_SERVICE, PRIVATE_SERVICE, PUBLIC_SERVICE].some((service) =>
    ['', '.svc', `.svc.${clusterDomain}`].some((suffix) => hostname === `${service}.${gatewayNamespace}${suffix}`),
  );
}
