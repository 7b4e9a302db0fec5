# The executor's image, for Cluster.kubernetes. Build it at the version that the driver runs:
#   docker build --tag REGISTRY/shardfit:VERSION .
FROM node:22-bookworm-slim AS build
WORKDIR /build
COPY . .
RUN npm ci && npm pack

FROM node:22-bookworm-slim
# As process 1, an executor could not kill itself when its driver is gone.
RUN apt-get update && apt-get install --yes --no-install-recommends tini && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY --from=build /build/shardfit-*.tgz /tmp/shardfit.tgz
RUN npm install /tmp/shardfit.tgz && npm cache clean --force
USER 1000
ENTRYPOINT ["tini", "--", "node", "/app/node_modules/shardfit/dist/src/executor/main.js"]
