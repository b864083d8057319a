/**
 * How far the author of an object is trusted.
 * - `controller`: net-portico itself. Its rules win every conflict.
 * - `administrator`: somebody who may write routes by hand. Such owners share a host across namespaces.
 * - `tenant`: a team. A host that it names belongs to one namespace.
 */
export type Trust = 'controller' | 'administrator' | 'tenant';

/** An object that asks for routes. */
export interface Owner {
  /** The kind as messages name it, such as `KIngress`. */
  readonly kind: string;
  /** The id is unique across kinds, and begins with the namespace and a slash. */
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly createdAt: string;
  readonly trust: Trust;
  /** Whether its status records the keys that it holds. An owner that cannot record them is ranked by age alone. */
  readonly recordsKeys: boolean;
}
