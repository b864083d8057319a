import { KINGRESSES } from '../../src/api/names.ts';

/**
 * Has a reconciler that has not started yet get the KIngresses of its first list last and one by one, newest first. It
 * drafts its table after each.
 */
export function draftingNewestFirst(reconciler) {
  const [set, prepare] = [reconciler.set.bind(reconciler), reconciler.prepare.bind(reconciler)];
  const kingresses = [];
  reconciler.set = (...change) => (change[0].kind === KINGRESSES.kind ? kingresses.push(change) : set(...change));
  reconciler.prepare = () => {
    reconciler.set = set;
    for (const change of kingresses.reverse()) {
      reconciler.draft();
      set(...change);
    }
    prepare();
  };
  return reconciler;
}
