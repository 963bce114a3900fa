/* From a hook's reply to messages, which live in its arena. A failure shows there. */
#pragma once

#include <messages.pb-c.h>

#include "programs/kube/nri/nri.h"

/* With every field at its default. NULL on failure. */
void *encode_blank(struct arena *arena, const ProtobufCMessageDescriptor *type);

const ProtobufCMessage *encode_creation(struct nri_reply *reply, const struct nri_container *container);
const ProtobufCMessage *encode_updates(struct nri_reply *reply, bool more);
