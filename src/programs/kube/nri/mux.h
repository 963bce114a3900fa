/* NRI's two byte streams over one socket. */
#pragma once

#include "util/strbuf.h"

/* Named for the side that serves calls on it. */
enum mux_channel { MUX_PLUGIN, MUX_RUNTIME, MUX_CHANNELS };

struct mux {
    int socket;                         /* -1 while closed */
    struct strbuf frames;               /* received, and not yet whole */
    struct strbuf stream[MUX_CHANNELS]; /* for the reader to take from */
};

berth_status mux_open(struct mux *mux, const char *path, berth_error *error);
void mux_close(struct mux *mux);

/* Moves some of what has arrived to the streams, and never waits. */
berth_status mux_receive(struct mux *mux, bool *received, berth_error *error);
berth_status mux_send(struct mux *mux, enum mux_channel channel, const struct strbuf *bytes,
                      berth_error *error);

/* Big-endian, as in the headers of both frames and messages. */
uint32_t bytes_number(const char *bytes);
void bytes_add_number(struct strbuf *bytes, size_t number);

void bytes_drop(struct strbuf *bytes, size_t count);
