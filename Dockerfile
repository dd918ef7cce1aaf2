# The image of the container lab (docs/internals/lab.md). BASE is an image of Debian 12 or later.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
WORKDIR /src
COPY scripts/packages* scripts/
RUN scripts/packages build deb \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
COPY . .
ARG CFLAGS=-O2
RUN make -j"$(nproc)" deb CFLAGS="$CFLAGS" \
 && mv build/fourwire_*.deb /fourwire.deb \
 && dpkg-deb --field /fourwire.deb Depends >/depends

FROM ${BASE}
# The dependencies come first and alone: their layer then outlives a change to the source.
COPY --from=build /depends /tmp/
RUN apt-get update \
 && apt-get satisfy -y --no-install-recommends "$(cat /tmp/depends)" \
        iproute2 nftables wireguard-go wireguard-tools \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb
COPY --from=build /fourwire.deb /tmp/
RUN dpkg -i /tmp/fourwire.deb
COPY lab/container/ /usr/local/bin/
ENV FOURWIRE_HOME=/node
CMD ["fourwire", "up"]
