#pragma once

#include <sys/types.h>

#include "base/word.h"

/* The login name, or else the number. */
struct phrase user_name(uid_t uid);
