// Merges the descriptors of hack/envoy-protos into those of the shipped protos. The README there gives the rules.
import type {
  DescriptorProto,
  EnumDescriptorProto,
  FieldDescriptorProto,
  FileDescriptorProto,
} from '@bufbuild/protobuf/wkt';

/** Our files are compiled in this folder and in a package that ends in this word, so that no name clashes. */
export const ADDITIONS = 'additions';

const shippedPath = (path: string) => path.replace(`${ADDITIONS}/`, '');
const shippedName = (name: string) => name.replace(`.${ADDITIONS}`, '');

/** Returns the files with each addition folded in, ordered so that a file follows those that it imports. */
export function mergeAdditions(files: readonly FileDescriptorProto[]): FileDescriptorProto[] {
  const isAddition = (file: FileDescriptorProto) => file.name.startsWith(`${ADDITIONS}/`);
  const merged = new Map(files.filter((file) => !isAddition(file)).map((file) => [file.name, file]));
  for (const addition of files.filter(isAddition)) {
    addition.name = shippedPath(addition.name);
    addition.package = shippedName(addition.package);
    addition.messageType.forEach(useShippedNames);
    const file = merged.get(addition.name) ?? addition;
    if (file !== addition) {
      mergeByName(file.messageType, addition.messageType, mergeMessage);
      mergeByName(file.enumType, addition.enumType, mergeEnum);
      // Comments are tied to fields by position, and a merge can move fields.
      file.sourceCodeInfo = undefined;
    }
    const imports = new Set([...file.dependency, ...addition.dependency].map(shippedPath));
    file.dependency = [...imports].filter((path) => path !== file.name);
    merged.set(file.name, file);
  }

  const ordered = new Set<FileDescriptorProto>();
  const visit = (path: string) => {
    const file = merged.get(path);
    if (!file || ordered.has(file)) return;
    file.dependency.forEach(visit);
    ordered.add(file);
  };
  for (const path of merged.keys()) visit(path);
  return [...ordered];
}

function useShippedNames(message: DescriptorProto): void {
  for (const field of message.field) {
    if (field.typeName) field.typeName = shippedName(field.typeName);
  }
  message.nestedType.forEach(useShippedNames);
}

function mergeByName<T extends { name: string }>(shipped: T[], added: T[], merge: (into: T, from: T) => void): void {
  for (const each of added) {
    const namesake = shipped.find(({ name }) => name === each.name);
    if (namesake) merge(namesake, each);
    else shipped.push(each);
  }
}

function mergeEnum(shipped: EnumDescriptorProto, added: EnumDescriptorProto): void {
  // A proto3 enum must start with its zero, so an addition repeats that value.
  mergeByName(shipped.value, added.value, () => {});
}

function mergeMessage(shipped: DescriptorProto, added: DescriptorProto): void {
  mergeByName(shipped.nestedType, added.nestedType, mergeMessage);
  mergeByName(shipped.enumType, added.enumType, mergeEnum);
  mergeByName(shipped.oneofDecl, added.oneofDecl, () => {});
  for (const field of added.field) {
    const clash = shipped.field.find(({ name, number }) => name === field.name || number === field.number);
    if (clash) {
      throw new Error(`${added.name}.${field.name} clashes with the shipped field ${clash.name} = ${clash.number}`);
    }
    const oneof = oneofOf(added, field);
    if (oneof) field.oneofIndex = shipped.oneofDecl.findIndex(({ name }) => name === oneof.name);
    // The members of a oneof must stand together.
    const lastMember = shipped.field.findLastIndex((each) => oneof && oneofOf(shipped, each)?.name === oneof.name);
    shipped.field.splice(lastMember < 0 ? shipped.field.length : lastMember + 1, 0, field);
  }
}

function oneofOf(message: DescriptorProto, field: FieldDescriptorProto) {
  // An index that is not set reads as 0 through the prototype.
  return Object.hasOwn(field, 'oneofIndex') ? message.oneofDecl[field.oneofIndex] : undefined;
}
