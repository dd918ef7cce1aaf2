/* What networksetup prints. Whatever it says, a card and a radio do not become a cable. */
#include <string.h>

#include "lib/node/links.h"
#include "lib/os/mac_devices.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    fuzz_seed_text("\nHardware Port: Wi-Fi\nDevice: en0\nEthernet Address: N/A\n"
                   "\nHardware Port: Thunderbolt 1\nDevice: en1\nEthernet Address: N/A\n"
                   "\nHardware Port: Thunderbolt Bridge\nDevice: en2\nEthernet Address: N/A\n"
                   "\nHardware Port: Thunderbolt Bridge \r\nDevice: bridge0\r\n"
                   "\nVLAN Configurations\n===================\n");
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    struct hardware_ports ports = hardware_ports_parse(bytes, size, arena);
    fuzz_assert(ports.count <= LIMIT_LINKS);
    for (size_t i = 0; i < ports.count; i++) {
        fuzz_assert(strlen(ports.items[i].device) - 1 < LIMIT_INTERFACE);
        fuzz_assert(strlen(ports.items[i].title) - 1 < HARDWARE_PORTS_TITLE_MAX);
    }
    const char *members[] = {"en1"};
    const struct mac_interface mac[] = {
        {.name = "en0", .index = 1, .type = MAC_TYPE_ETHERNET, .subfamily = MAC_SUBFAMILY_WIFI},
        {.name = "en1", .index = 2, .type = MAC_TYPE_ETHERNET},
        {.name = "en2", .index = 3, .type = MAC_TYPE_ETHERNET},
        {.name = "bridge0",
         .index = 4,
         .type = MAC_TYPE_BRIDGE,
         .members = members,
         .member_count = 1},
    };
    struct devices devices = mac_devices(mac, sizeof mac / sizeof *mac, &ports, arena);
    struct links links = links_classify(&(struct config){0}, &devices, arena);
    for (size_t i = 0; i < links.count; i++)
        fuzz_assert(strcmp(links.items[i].kind, "thunderbolt") != 0);
}
