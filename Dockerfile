ARG NODE_IMAGE=node:24-bookworm-slim

FROM ${NODE_IMAGE} AS build
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --include=dev
COPY . .
RUN npm run build && npm ci --ignore-scripts --omit=dev
# The files keep the modes of the checkout, and any user id must be able to read them.
RUN mkdir /app && mv dist node_modules package.json LICENSE /app && \
    install -D -m 755 hack/net-portico.sh /app/bin/net-portico && chmod -R a+rX /app

FROM ${NODE_IMAGE}
COPY --from=build /app /opt/net-portico
# The package managers that come with Node.js are of no use here, and scanners report their dependencies.
RUN rm -rf /usr/local/lib/node_modules /usr/local/include/node /opt/yarn* \
      /usr/local/bin/npm /usr/local/bin/npx /usr/local/bin/corepack /usr/local/bin/yarn* && \
    ln -s /opt/net-portico/bin/net-portico /usr/local/bin/net-portico
ENV NODE_ENV=production
USER 65532:65532
ENTRYPOINT ["net-portico"]
CMD ["controller"]
