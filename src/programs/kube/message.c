#include "programs/kube/message.h"

#include <string.h>

size_t message_values(const char *bytes, size_t length)
{
    size_t values = 1;
    bool quoted = false;

    for (size_t i = 0; i < length; i++) {
        if (bytes[i] == '\\')
            i++;
        else if (bytes[i] == '"')
            quoted = !quoted;
        else if (!quoted)
            values += bytes[i] == ',' || bytes[i] == '[' || bytes[i] == '{';
    }
    return values;
}

/* Any pod may hold a NUL. Jansson would refuse the whole message for it, and C would cut the string short. */
static void replace_nuls(char *bytes, size_t length)
{
    static const char nul[] = {'u', '0', '0', '0', '0'};
    static const char replacement[] = {'u', 'f', 'f', 'f', 'd'};

    for (size_t i = 0; i + sizeof nul < length; i++) {
        if (bytes[i] != '\\')
            continue;
        i++;
        if (memcmp(&bytes[i], nul, sizeof nul) == 0)
            memcpy(&bytes[i], replacement, sizeof replacement);
    }
}

json_t *message_parse(char *bytes, size_t length, berth_error *error)
{
    json_error_t fault;

    if (length > MAX_VALUES && message_values(bytes, length) > MAX_VALUES) {
        error_write(error, "more than %d JSON values", MAX_VALUES);
        return NULL;
    }
    replace_nuls(bytes, length);
    json_auto_t *json = json_loadb(length ? bytes : "", length, 0, &fault);
    if (json_is_object(json))
        return TAKE(json);
    if (json)
        error_write(error, "expected a JSON object, found an array");
    else
        error_write(error, "not valid JSON: %s", fault.text);
    return NULL;
}
