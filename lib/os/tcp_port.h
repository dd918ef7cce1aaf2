/* TCP ports that carry a tunnel, for IPv4 and IPv6. Connections are dialled from one port, so that
 * a routing rule can tell them from other programs'. A failure is -1, and errno says why. */
#pragma once

#include "lib/os/udp.h"

int tcp_port_listen(uint16_t number);
/* Keeps a free port to dial from for as long as the result is open. */
int tcp_port_reserve(uint16_t *number);
/* Starts a connection from the reserved port. It leaves this machine as UDP's datagrams do. */
int tcp_port_dial(uint16_t from, const struct udp_path *to);
/* The next connection. `index` is set only for a link-local IPv6 caller. */
int tcp_port_accept(int listener, struct udp_path *from);
/* Where routing rules go by the port, the answer to a caller inside the tunnel would leave outside
 * it. So there the listener hears nothing that comes by that interface. */
void tcp_port_ignore_interface(int listener, unsigned index);
