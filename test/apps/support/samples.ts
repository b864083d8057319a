// How each sample application is built and started: what its Dockerfile would say.

export interface Sample {
  /** The sample's sources, in test/apps/samples. */
  readonly folder: string;
  /** A shell command that runs once, in a copy of the sources. */
  readonly build?: string;
  /** A shell command that serves on `$PORT`. It may write only to `$HOME`. A recipe's arguments are added to it. */
  readonly start: string;
  /** What to run `check` on, below the mount, if the application has nothing at its root. */
  readonly page?: string;
}

const uvicorn = (app) => `exec python -m uvicorn ${app} --host 0.0.0.0 --port $PORT`;
// Gunicorn reads PORT by itself. Its one default thread would wait on a connection that a browser opens ahead of need.
const gunicorn = (app) => `exec python -m gunicorn ${app} --threads 4`;

export const STREAMLIT: Sample = {
  folder: 'streamlit',
  start: 'exec python -m streamlit run main.py --server.port $PORT --server.headless true',
};
export const CHAT_API: Sample = { folder: 'chat', start: uvicorn('main:app'), page: 'v1/chat/completions' };
export const MCP_STREAMABLE: Sample = { folder: 'mcp', start: uvicorn('main:streamable'), page: 'mcp' };
export const MCP_SSE: Sample = { folder: 'mcp', start: uvicorn('main:sse'), page: 'sse' };
export const MCP_OAUTH: Sample = { folder: 'mcp', start: uvicorn('protected:app'), page: 'mcp' };
export const FASTAPI: Sample = { folder: 'fastapi', start: uvicorn('main:app'), page: 'docs' };
export const GRADIO: Sample = {
  folder: 'gradio',
  // A pod cannot write Python's bytecode, and Gradio starts slowly without it.
  build: 'python -c "import gradio"',
  start: 'GRADIO_SERVER_NAME=0.0.0.0 GRADIO_SERVER_PORT=$PORT exec python main.py',
};
export const DJANGO: Sample = {
  folder: 'django',
  build: 'sh build.sh',
  start: `cp db.sqlite3 "$HOME" && DJANGO_SETTINGS_MODULE=settings ${gunicorn('project.wsgi')}`,
  page: 'admin/',
};
export const FLASK: Sample = { folder: 'flask', start: gunicorn('app:app') };
export const JUPYTERLAB: Sample = {
  folder: 'jupyterlab',
  start: 'cp sums.ipynb "$HOME" && cd && exec python -m jupyterlab --ip 0.0.0.0 --port $PORT --no-browser --allow-root',
};
export const EXPRESS: Sample = { folder: 'express', start: 'exec node server.js' };
export const HELMET: Sample = { folder: 'express', start: 'exec node helmet.js' };
export const SOCKET_IO: Sample = { folder: 'socketio', start: 'exec node server.js' };
export const NEXT: Sample = { folder: 'next', build: 'next build', start: 'exec next start' };
export const VITE: Sample = {
  folder: 'vite',
  build: 'vite build',
  start: 'exec vite preview --host 0.0.0.0 --port $PORT',
};
export const VUE: Sample = { ...VITE, folder: 'vue' };
export const NUXT: Sample = { folder: 'nuxt', build: 'nuxt build', start: 'exec node .output/server/index.mjs' };
export const SPRING: Sample = {
  folder: 'spring',
  build: 'javac -d classes Shop.java',
  start: 'SERVER_PORT=$PORT exec java -XX:TieredStopAtLevel=1 shop.Shop',
};
