// The conditions of an object, whether it comes from an API server or from memory.

/** A condition of the object's present generation, if there is one. */
export function conditionOf({ metadata, status }, wanted = 'Ready') {
  const isCurrent = status?.observedGeneration === metadata.generation;
  return isCurrent ? status.conditions?.find(({ type }) => type === wanted) : undefined;
}

/** Returns the condition if it has this status and a message that matches. Otherwise it throws, for `waitFor` to show. */
export function expectCondition(object, status, message = /(?:)/, type = 'Ready') {
  const condition = conditionOf(object, type);
  if (condition?.status === status && message.test(condition.message ?? '')) return condition;
  throw new Error(JSON.stringify(object.status));
}
