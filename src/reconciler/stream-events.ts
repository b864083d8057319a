import type { StreamEvents } from '../xds/gateway-stream.ts';
import type { Metrics } from './metrics.ts';
import type { Rejections } from './rejections.ts';

export interface StreamListeners {
  readonly metrics: Metrics;
  readonly rejections: Rejections;
  /** Brings the resources up to date with the inputs. */
  catchUp(): void;
  onConfigured(roundBegan: number): void;
}

/** What follows from a push, an ACK and a NACK. */
export function streamEvents({ metrics, rejections, catchUp, onConfigured }: StreamListeners): StreamEvents {
  return {
    pushed(type, { resources }) {
      const size = resources.reduce((sum, { bytes }) => sum + bytes.length, 0);
      metrics.pushes.inc({ type });
      metrics.pushedBytes.inc({ type }, size);
    },
    acknowledged(gateway, { since, began }) {
      rejections.acknowledged(gateway);
      metrics.ackSeconds.observe((performance.now() - since) / 1000);
      onConfigured(began);
    },
    rejected(gateway, type, resource, message) {
      metrics.nacks.inc({ type });
      catchUp();
      rejections.handle(gateway, type, resource, message);
      catchUp();
    },
  };
}
