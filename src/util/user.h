#pragma once

#include <sys/types.h>

#include "util/word.h"

/* The login name, or else the number. */
struct phrase user_name(uid_t uid);
