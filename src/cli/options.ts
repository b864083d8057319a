import { InvalidArgumentError, Option } from 'commander';

export function wholeNumber(max: number): (text: string) => number {
  return (text) => {
    if (/^\s*\d+\s*$/.test(text) && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Expected a whole number from 0 to ${max}.`);
  };
}

export function portOption(flag: string, description: string, port: number): Option {
  return new Option(`${flag} <port>`, description).default(port).argParser(wholeNumber(65535));
}
