export { COMPRESS } from './compress/compress.ts';
