#include "lib/os/tcp_port.h"

/* No rule goes by the port here. */
void tcp_port_ignore_interface(int listener, unsigned index)
{
    (void)listener, (void)index;
}
