# Build it in the unpacked Linux archive, which has the binary beside this file.

# Any Debian or Ubuntu image does. Servers that start with npx need one with Node, like node:24-slim.
ARG BASE=debian:13-slim
FROM ${BASE}

# Remote servers and identity providers are checked against these.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home mcploop

COPY mcploop /usr/local/bin/
COPY LICENSE-* /usr/share/doc/mcploop/

USER 10001
WORKDIR /home/mcploop
EXPOSE 8000

# As PID 1, mcploop reaps orphans and stops gracefully on SIGTERM, so it needs no init.
ENTRYPOINT ["mcploop"]
# Beyond loopback it does not start without a token, such as one in MCPLOOP_TOKEN.
CMD ["serve", "--host", "0.0.0.0", "--config", "/etc/mcploop/servers.json"]
