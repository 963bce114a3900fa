#include "host/devices/nics.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include "util/dir.h"
#include "util/file.h"

/* Every interface that is up has a link-local address, which no other host is told of. */
static bool is_routable(const struct sockaddr *address)
{
    if (address && address->sa_family == AF_INET6)
        return !IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)(const void *)address)->sin6_addr);
    return address && address->sa_family == AF_INET;
}

static void add_interfaces(const char *device, struct arena *arena, struct nic_ports *ports)
{
    const struct strings paths = dir_match(arena, device, "net/*");
    struct ifaddrs *addresses = NULL;

    if (paths.count && getifaddrs(&addresses) != 0)
        arena->failed |= errno == ENOMEM;
    for (int i = 0; i < paths.count; i++)
        for (const struct ifaddrs *one = addresses; one; one = one->ifa_next)
            if (strcmp(one->ifa_name, basename(paths.item[i])) == 0 && one->ifa_flags & IFF_RUNNING &&
                is_routable(one->ifa_addr))
                strings_intern(arena, &ports->interfaces, one->ifa_name);
    if (addresses)
        freeifaddrs(addresses);
}

void nic_ports_find(const char *sysfs, const char *pci, struct arena *arena, struct nic_ports *ports)
{
    const char *device = arena_printf(arena, "%s/bus/pci/devices/%s", sysfs, pci);
    const struct strings adapters = dir_match(arena, device, "infiniband/*");
    char state[32];

    for (int i = 0; i < adapters.count; i++) {
        const struct strings paths = dir_match(arena, adapters.item[i], "ports/*");

        for (int j = 0; j < paths.count; j++) {
            const char *port =
                arena_printf(arena, "%s:%s", basename(adapters.item[i]), basename(paths.item[j]));

            if (port && file_read_line(state, sizeof state, "%s/state", paths.item[j]) &&
                strstr(state, ": ACTIVE"))
                strings_intern(arena, &ports->rdma, port);
        }
    }
    add_interfaces(device, arena, ports);
}
