# Forebay's one image, for linux/amd64 and linux/arm64. `cargo xtask image` makes the same files with no Docker.

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package forebay --package forebay-mount

# The same release as the build's, so that the program finds the glibc that it was linked against.
FROM docker.io/library/debian:bookworm-slim AS files
# The release pins the versions: an exact one leaves the archive with the next security update.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates e2fsprogs mdadm mount util-linux xfsprogs \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/target/release/forebay /src/target/release/forebay-fs /usr/local/bin/
COPY deploy/image-files.sh /
RUN bash /image-files.sh /out /etc/ssl/certs/ca-certificates.crt

FROM scratch
COPY --from=files /out /
ENV PATH=/usr/local/bin
# No USER: the pods that mount need root, and the chart runs the operator as another.
ENTRYPOINT ["forebay"]
