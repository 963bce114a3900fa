#include "programs/kube/client/listener.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "util/range.h"

union endpoint {
    struct sockaddr_in6 six;
    struct sockaddr_in four;
    struct sockaddr any;
};

static bool parse(const char *address, union endpoint *endpoint)
{
    const char *colon = strrchr(address, ':');
    char host[INET6_ADDRSTRLEN];
    int64_t port;

    if (!colon || (size_t)(colon - address) >= sizeof host || !scan_whole(colon + 1, number_scan, &port) ||
        port > UINT16_MAX)
        return false;
    if (*address == '[' && colon[-1] == ']') {
        snprintf(host, sizeof host, "%.*s", (int)(colon - address - 2), address + 1);
        endpoint->six = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)};
        return inet_pton(AF_INET6, host, &endpoint->six.sin6_addr) == 1;
    }
    snprintf(host, sizeof host, "%.*s", (int)(colon - address), address);
    endpoint->four = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    return inet_pton(AF_INET, host, &endpoint->four.sin_addr) == 1;
}

static bool is_loopback(const union endpoint *endpoint)
{
    if (endpoint->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&endpoint->six.sin6_addr);
    return ntohl(endpoint->four.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

berth_status listener_open(const char *address, bool only_loopback, struct listener *listener,
                           berth_error *error)
{
    union endpoint endpoint = {0};
    socklen_t size = sizeof endpoint;
    const int on = 1;

    if (!parse(address, &endpoint))
        return fail(error, BERTH_INVALID, "expected an address as IPV4:PORT or [IPV6]:PORT, found \"%s\"",
                    address);
    if (only_loopback && !is_loopback(&endpoint))
        return fail(error, BERTH_INVALID,
                    "%s is not loopback, so it needs --tls-cert, --tls-key and --client-ca", address);
    CLEANUP(closep) int made = socket(endpoint.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* Connections inherit TCP_NODELAY. */
    if (made < 0 || setsockopt(made, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        setsockopt(made, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        bind(made, &endpoint.any, size) != 0 || listen(made, SOMAXCONN) != 0 ||
        getsockname(made, &endpoint.any, &size) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot listen at %s", address);
    listener->socket = take_descriptor(&made);
    snprintf(listener->address, sizeof listener->address, "%.*s:%u", (int)(strrchr(address, ':') - address),
             address,
             ntohs(endpoint.any.sa_family == AF_INET6 ? endpoint.six.sin6_port : endpoint.four.sin_port));
    return BERTH_OK;
}
