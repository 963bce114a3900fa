#pragma once

#include <sys/types.h>

#include "util/word.h"

/* The login name, or else the number. */
struct shortstr user_name(uid_t uid);
