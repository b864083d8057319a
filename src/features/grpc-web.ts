export { GRPC_WEB } from './grpc-web/grpc-web.ts';
