/* A listening TCP socket. */
#pragma once

#include <netinet/in.h>

#include "util/error.h"

struct listener {
    int socket;
    char address[INET6_ADDRSTRLEN + sizeof "[]:65535"]; /* with the real port */
};

/* `address` is IPV4:PORT or [IPV6]:PORT. The caller closes the socket. */
berth_status listener_open(const char *address, bool only_loopback, struct listener *listener,
                           berth_error *error);
