import { BlockList, isIPv4 } from 'node:net';
import { INTERNAL_SERVICE, type Installation, PUBLIC_SERVICE } from '../objects/names.ts';

const gatewayLocal = new BlockList();
gatewayLocal.addSubnet('0.0.0.0', 8);
gatewayLocal.addSubnet('127.0.0.0', 8);
gatewayLocal.addSubnet('169.254.0.0', 16);

const LOCAL_NAME = /(?:^|\.)(?:localhost|localhost\.localdomain|ip6-localhost|ip6-loopback)$/;
/** Wildcard DNS services resolve such a name to the address inside it. */
const EMBEDDED_ADDRESS = /(?:^|[.-])(?:127(?:[.-]\d{1,3}){3}|169[.-]254(?:[.-]\d{1,3}){2}|0(?:[.-]0){3})(?:[.-]|$)/;

/** Whether a host name spells a loopback or link-local address, in any notation that a resolver reads. */
export function spellsLocalAddress(hostname: string): boolean {
  if (LOCAL_NAME.test(hostname) || EMBEDDED_ADDRESS.test(hostname)) return true;
  // The URL parser reads the decimal, octal, hexadecimal and short forms of an IPv4 address.
  const address = URL.parse(`http://${hostname}`)?.hostname ?? '';
  return isIPv4(address) && gatewayLocal.check(address);
}

export function namesOurGateway(hostname: string, { gatewayNamespace, clusterDomain }: Installation): boolean {
  return [INTERNAL_SERVICE, PUBLIC_SERVICE].some((service) =>
    ['', '.svc', `.svc.${clusterDomain}`].some((suffix) => hostname === `${service}.${gatewayNamespace}${suffix}`),
  );
}

export function isClusterLocalName(host: string, { clusterDomain }: Installation): boolean {
  return host.endsWith('.svc') || host.endsWith(`.svc.${clusterDomain}`);
}
