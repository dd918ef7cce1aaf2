# A house to try Fourwire in. `make lab` starts it; docs/internals/lab.md describes it.
#
#                 cable  ethernet  wifi  mesh  tailnet
#   workstation     x       x       x             x
#   nas             x       x       x     x       x      one container a service
#   laptop                                x       x
#   guest                   x                            nobody has paired with it

x-image: &image
  image: ${LAB_IMAGE:-fourwire-lab}
  pull_policy: never
  init: true

x-health: &health
  interval: 3s
  timeout: 10s
  retries: 5
  start_period: 60s

x-host: &host
  <<: *image
  cap_add: [NET_ADMIN]
  devices: [/dev/net/tun]
  depends_on: [nas]
  healthcheck:
    <<: *health
    test: [CMD, host-health, discovery, router, gateway, transfer]

x-environment: &environment
  LAB_NET: ${LAB_NET:-10.201}
  LAB_INTERNET: ${LAB_INTERNET:-198.51.100}

# Docker turns IPv6 off in a container that has no IPv6 network, and the mesh's addresses are IPv6.
x-ipv6: &ipv6
  net.ipv6.conf.default.disable_ipv6: 0

# The NAS's services share its network namespace and its home, which holds the run directory.
x-nas-service: &nas-service
  <<: *image
  network_mode: service:nas
  cap_drop: [ALL]
  restart: on-failure
  volumes: ["nas:/node"]
  depends_on:
    nas: {condition: service_healthy}

services:
  workstation:
    <<: *host
    hostname: workstation
    command: host-boot fourwire up
    environment: {<<: *environment, PEERS: nas laptop, TAILNET_ADDRESS: 100.64.0.10}
    volumes: ["workstation:/node", "noticeboard:/noticeboard"]
    networks:
      cable: {ipv4_address: "${LAB_NET:-10.201}.1.10"}
      ethernet: {ipv4_address: "${LAB_NET:-10.201}.2.10"}
      wifi: {ipv4_address: "${LAB_NET:-10.201}.3.10"}
      internet: {ipv4_address: "${LAB_INTERNET:-198.51.100}.10"}

  laptop:
    <<: *host
    hostname: laptop
    command: host-boot fourwire up
    environment: {<<: *environment, PEERS: nas workstation, TAILNET_ADDRESS: 100.64.0.30, MESH: "yes"}
    sysctls: *ipv6
    volumes: ["laptop:/node", "noticeboard:/noticeboard"]
    networks:
      internet: {ipv4_address: "${LAB_INTERNET:-198.51.100}.30"}

  # The guest has the NAS's card, but the NAS does not have the guest's.
  guest:
    <<: *host
    hostname: guest
    command: host-boot fourwire up
    environment: {<<: *environment, PEERS: nas}
    volumes: ["guest:/node", "noticeboard:/noticeboard"]
    networks:
      ethernet: {ipv4_address: "${LAB_NET:-10.201}.2.40"}

  # The machine alone: its wires, its tailnet and a place to type commands.
  nas:
    <<: *host
    build:
      context: .
      args:
        BASE: ${LAB_BASE:-debian:bookworm-slim}
        CFLAGS: ${LAB_CFLAGS:--O2}
    hostname: nas
    command: host-boot sleep infinity
    environment: {<<: *environment, PEERS: workstation laptop, TAILNET_ADDRESS: 100.64.0.20, MESH: "yes"}
    sysctls: *ipv6
    volumes: ["nas:/node", "noticeboard:/noticeboard"]
    networks:
      cable: {ipv4_address: "${LAB_NET:-10.201}.1.20"}
      ethernet: {ipv4_address: "${LAB_NET:-10.201}.2.20"}
      wifi: {ipv4_address: "${LAB_NET:-10.201}.3.20"}
      internet: {ipv4_address: "${LAB_INTERNET:-198.51.100}.20"}
    depends_on: []
    healthcheck: {<<: *health, test: [CMD, host-health]}

  discovery:
    <<: *nas-service
    command: fourwire-discovery --home /node
    healthcheck: {<<: *health, test: [CMD, fourwire, debug, call, discovery, ping]}

  router:
    <<: *nas-service
    command: fourwire-router --home /node
    healthcheck: {<<: *health, test: [CMD, fourwire, debug, call, router, ping]}

  gateway:
    <<: *nas-service
    command: fourwire-gateway --home /node
    healthcheck: {<<: *health, test: [CMD, fourwire, debug, call, gateway, ping]}

  transfer:
    <<: *nas-service
    command: fourwire-transfer --home /node
    healthcheck: {<<: *health, test: [CMD, fourwire, debug, call, transfer, ping]}

  mesh:
    <<: *nas-service
    command: fourwire-mesh --home /node
    cap_add: [NET_ADMIN]
    devices: [/dev/net/tun]
    healthcheck: {<<: *health, test: [CMD, fourwire, debug, call, mesh, ping]}

networks:
  cable:
    internal: true
    ipam: {config: [{subnet: "${LAB_NET:-10.201}.1.0/24"}]}
  ethernet:
    internal: true
    ipam: {config: [{subnet: "${LAB_NET:-10.201}.2.0/24"}]}
  wifi:
    internal: true
    ipam: {config: [{subnet: "${LAB_NET:-10.201}.3.0/24"}]}
  # Its addresses are not private, so no gateway serves it: it carries only the tunnels.
  internet:
    internal: true
    ipam: {config: [{subnet: "${LAB_INTERNET:-198.51.100}.0/24"}]}

volumes:
  workstation:
  nas:
  laptop:
  guest:
  # Where the hosts leave their cards and public tailnet keys for each other.
  noticeboard:
