import { INGRESS_CLASS } from '../api/names.ts';
import { quote, Refusal } from '../config/refusal.ts';
import { readInteger } from '../config/scalars.ts';
import { BOOLEAN, choice, type Kind, optional, setting } from '../config/setting.ts';
import { MOUNT_SETTINGS } from '../features/mounts/shared-hosts.ts';

const MAX_SHARDS = 1024;

const SHARD_COUNT: Kind<number> = {
  accepts: `a whole number from 0 to ${MAX_SHARDS}`,
  read: (text) => {
    const shards = readInteger(text, 0, MAX_SHARDS);
    return shards === 1 ? 0 : shards;
  },
};

function readOtherClass(text: string): string {
  const folded = text.toLowerCase();
  const fix = "name the other plugin's, such as kourier.ingress.networking.knative.dev";
  if (folded === INGRESS_CLASS) throw new Refusal(`${quote(text)} is our own class; ${fix}`);
  if (!/^[\w./-]{1,253}$/.test(text)) throw new Refusal(`${quote(text)} is not an ingress class; ${fix}`);
  // Classes compare exactly, and only Knative's own are known to be in lower case.
  return folded.endsWith('.knative.dev') ? folded : text;
}

export const ROUTING = {
  ...MOUNT_SETTINGS,
  'allow-external-names': setting(BOOLEAN, {
    about: `Whether a backend may be an ExternalName Service that points anywhere but at our own gateway. Such a name
      lets whoever writes it reach anything that the gateway can.`,
    default: 'false',
  }),
  'https-redirects': setting(choice('gateway', 'proxy'), {
    about: `Who sends plain HTTP clients to HTTPS. With \`proxy\` the gateway never does, and leaves it to whatever ends
      TLS in front of it. It takes the place of Kourier's variable \`KOURIER_HTTPOPTION_DISABLED\`.`,
    default: 'gateway',
  }),
  'route-shards': setting(SHARD_COUNT, {
    about: `Splits the routes into this many tables, so that a change resends only one of them; 0 and 1 both mean a
      single table. It pays with thousands of Services. Turning shards on or off replaces the listeners, which drains
      their connections for ten minutes. Until then, or until the gateways restart, a change costs as much as with one table.`,
    default: '0',
    example: '256',
  }),
  'shadow-ingress-class': setting(optional('an ingress class other than ours', readOtherClass), {
    about: `Also serve the KIngresses of this class, without writing to them. In a migration the traffic can then move
      first, and the class afterwards.`,
    default: '',
    example: 'kourier.ingress.networking.knative.dev',
  }),
};
