ARG NODE_IMAGE=node:20.20-bookworm-slim

# The package is plain JavaScript, so it is built once for every target platform.
FROM --platform=$BUILDPLATFORM ${NODE_IMAGE} AS package
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN mkdir /package && npm pack --pack-destination /package

FROM ${NODE_IMAGE}
COPY --from=package /package /package
RUN npm install --global --ignore-scripts /package/net-portico-*.tgz && npm cache clean --force
ENV NODE_ENV=production
USER 65532:65532
ENTRYPOINT ["net-portico"]
CMD ["controller"]
