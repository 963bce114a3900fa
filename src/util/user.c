#include "util/user.h"

#include <pwd.h>
#include <stdio.h>

struct shortstr user_name(uid_t uid)
{
    char buffer[4096];
    struct passwd record;
    struct passwd *found = NULL;
    struct shortstr name;

    getpwuid_r(uid, &record, buffer, sizeof buffer, &found);
    if (found && word_is_name(found->pw_name))
        snprintf(name.text, sizeof name.text, "%s", found->pw_name);
    else
        snprintf(name.text, sizeof name.text, "%u", uid);
    return name;
}
