FROM rust:1.95-slim-trixie AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo install --locked --path broker --root /out

FROM debian:trixie-slim
# For S3 over HTTPS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/ottla /usr/local/bin/
RUN useradd --uid 1000 --no-create-home --home-dir /var/lib/ottla ottla \
    && install --directory --owner ottla --group ottla /var/lib/ottla
# The number that Kafka's images use, and by which Kubernetes can tell that it is not root.
USER 1000:1000

# The data goes to ./ottla-data. OTTLA_DATA_DIR would clash with a user's KAFKA_LOG_DIRS.
WORKDIR /var/lib/ottla
VOLUME /var/lib/ottla
ENV OTTLA_LISTEN=0.0.0.0:9092 OTTLA_HTTP=0.0.0.0:9021
EXPOSE 9092 9021

HEALTHCHECK --interval=5s --timeout=5s --start-period=5m CMD ["ottla", "health"]
# With no shell in between, the broker gets the SIGTERM of `docker stop` itself.
ENTRYPOINT ["ottla"]
CMD ["serve"]
