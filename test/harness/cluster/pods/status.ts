import type { V1ContainerStatus, V1PodStatus } from '@kubernetes/client-node';

interface Observation {
  readonly nodeAddress: string;
  readonly addresses: readonly string[];
  readonly containers: V1ContainerStatus[];
  /** Whether the containers will run no more. */
  readonly finished: boolean;
  /** What keeps the pod from starting. */
  readonly obstacle: string | undefined;
}

export function podStatus(observation: Observation, previous: V1PodStatus): V1PodStatus {
  const { nodeAddress, addresses, containers, obstacle } = observation;
  const ready = containers.length > 0 && containers.every((container) => container.ready);
  const conditions = Object.entries({ Initialized: true, ContainersReady: ready, Ready: ready }).map(
    ([type, holds]) => {
      const status = holds ? 'True' : 'False';
      const unchanged = previous.conditions?.find((old) => old.type === type && old.status === status);
      return unchanged ?? { type, status, lastTransitionTime: new Date() };
    },
  );
  return {
    phase: phaseOf(observation),
    message: obstacle ?? '',
    // Serving's autoscaler dereferences this without a check.
    startTime: previous.startTime ?? new Date(),
    hostIP: nodeAddress,
    podIP: addresses[0],
    podIPs: addresses.map((ip) => ({ ip })),
    conditions: [{ type: 'PodScheduled', status: 'True' }, ...conditions],
    containerStatuses: containers,
  };
}

function phaseOf({ containers, finished }: Observation): string {
  if (finished) return containers.every(({ state }) => state?.terminated?.exitCode === 0) ? 'Succeeded' : 'Failed';
  const neverRan = ({ state, lastState }: V1ContainerStatus) => state?.waiting && !lastState?.terminated;
  return containers.length === 0 || containers.some(neverRan) ? 'Pending' : 'Running';
}
