import type { GatewayStream, StreamEvents } from '../xds/gateway-stream.ts';
import type { Metrics } from './metrics.ts';
import type { Rejections } from './rejections.ts';

export interface StreamListeners {
  readonly metrics: Metrics;
  readonly rejections: Rejections;
  /** Called when a gateway has been through a round, which holds every change until `roundBegan`. */
  onConfigured(gateway: GatewayStream, roundBegan: number): void;
}

/** What follows from a push, an ACK and a NACK. */
export function streamEvents({ metrics, rejections, onConfigured }: StreamListeners): StreamEvents {
  return {
    pushed(type, { resources }) {
      const size = resources.reduce((sum, { bytes }) => sum + bytes.length, 0);
      metrics.pushes.inc({ type });
      metrics.pushedBytes.inc({ type }, size);
    },
    acknowledged(gateway, { since, began }) {
      metrics.ackSeconds.observe((performance.now() - since) / 1000);
      onConfigured(gateway, began);
    },
    rejected(gateway, type, resource, message) {
      metrics.nacks.inc({ type });
      rejections.handle(gateway, type, resource, message);
    },
  };
}
