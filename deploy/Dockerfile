# The control plane's image. It has no git and no shell, so it cannot be a Node. From the repository's root:
#   docker build -f deploy/Dockerfile -t harness .

# Both stages are Debian 12, because the binary links to its glibc.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/src/target,sharing=locked \
    cargo build --release --locked -p harness-cli && cp target/release/harness /harness

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /harness /usr/local/bin/harness
COPY LICENSE-APACHE LICENSE-MIT /usr/share/doc/harness/
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENV HARNESS_LOG_FORMAT=json
EXPOSE 7420 7421
ENTRYPOINT ["/usr/local/bin/harness"]
CMD ["server", "run", "--listen", "0.0.0.0:7420", "--metrics-listen", "0.0.0.0:7421"]
