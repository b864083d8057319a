// The X.509 library's dependency injector refuses to load without these two functions of the metadata proposal. It
// asks them for constructor parameters, and the classes that it makes have none.
for (const name of ['getMetadata', 'getOwnMetadata']) {
  if (!Reflect.has(Reflect, name)) Reflect.set(Reflect, name, () => undefined);
}
