import type { GatewayConfig } from '../envoy/config.ts';
import type { Inputs } from '../inputs/inputs.ts';
import type { SecretStore } from '../recovery/secret-store.ts';
import type { SettingsKeeper } from '../recovery/settings-keeper.ts';
import type { DispatcherSource } from '../sources/dispatcher/source.ts';
import type { KIngressSource } from '../sources/kingress/source.ts';
import type { Bypasses } from '../status/other-classes.ts';
import type { PolicyRegistry } from '../status/policy.ts';
import type { Gateway } from '../status/probe.ts';
import type { TableView } from '../table/table.ts';
import type { Translator } from '../translator/translator.ts';
import type { XdsServer } from '../xds/server.ts';

/**
 * The read-only outcome of a finished pass, for the code that reports on it. `Reconciler.view` returns one, and it does
 * not change until the caller's next `await`.
 */
export interface View {
  readonly inputs: Inputs;
  readonly table: TableView;
  readonly kingresses: Pick<KIngressSource, 'observed' | 'ours' | 'mistakes'>;
  readonly bypasses: Pick<Bypasses, 'ofSettings'>;
  readonly dispatchers: Pick<DispatcherSource, 'observed'>;
  readonly policies: Pick<PolicyRegistry, 'observed' | 'usesOf' | 'lapseOf'>;
  readonly settings: Pick<SettingsKeeper, 'state' | 'suspect' | 'authorizingSince'>;
  readonly secrets: Pick<SecretStore, 'standIns' | 'saved' | 'savedVersion' | 'versionOf'>;
  readonly config: GatewayConfig;
  readonly translator: Omit<Translator, 'apply' | 'refreshEndpoints' | 'refreshSecret'>;
  readonly xds: Pick<XdsServer, 'gateways'>;
  /** The ready gateway pods, whichever replica configures them. */
  readonly gateways: readonly Gateway[];
  readonly leading: boolean;
}
