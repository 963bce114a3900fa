#include "util/doc/json.h"

#include <errno.h>

berth_status json_read_fault(const char *text, size_t length, json_t **json, json_error_t *fault)
{
    /* Jansson reports a failed allocation as a syntax error, or not at all. */
    errno = 0;
    *json = json_loadb(text, length, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, fault);
    return *json ? BERTH_OK : errno == ENOMEM ? BERTH_NO_MEMORY : BERTH_INVALID;
}

berth_status json_read(const char *text, size_t length, json_t **json, berth_error *error)
{
    json_error_t fault;
    berth_status status = json_read_fault(text, length, json, &fault);

    if (status == BERTH_INVALID)
        return fail(error, status, "%s, at byte %d", fault.text, fault.position);
    return status == BERTH_OK ? BERTH_OK : fail_memory(error);
}

berth_status json_read_stored(const char *text, json_t **json, berth_error *error)
{
    *json = NULL;
    if (text && json_read_fault(text, strlen(text), json, NULL) == BERTH_NO_MEMORY)
        return fail_memory(error);
    return BERTH_OK;
}

static void abandon(json_t **container)
{
    json_decref(*container);
    *container = NULL;
}

void json_put(json_t **container, const char *key, json_t *value)
{
    if (json_object_set_new(*container, key, value) != 0)
        abandon(container);
}

void json_push(json_t **container, json_t *value)
{
    if (json_array_append_new(*container, value) != 0)
        abandon(container);
}

json_t *json_take_text(struct strbuf *text)
{
    json_t *json = text->failed ? NULL : json_string(strbuf_string(text));

    strbuf_free(text);
    return json;
}

json_t *json_id_list(const struct idset *set)
{
    struct strbuf list = {0};

    strbuf_add_idset(&list, set);
    return json_take_text(&list);
}

json_t *json_id_array(const struct idset *set)
{
    json_t *array = json_array();

    idset_foreach (id, set)
        json_push(&array, json_integer(id));
    return array;
}

json_t *json_strings(const struct strings *strings)
{
    json_t *array = json_array();

    for (int i = 0; i < strings->count; i++)
        json_push(&array, json_string(strings->item[i]));
    return array;
}

json_t *json_string_or_null(const char *string)
{
    return string ? json_string(string) : json_null();
}

static int append_bytes(const char *bytes, size_t length, void *text)
{
    strbuf_append(text, bytes, length);
    return 0;
}

void strbuf_add_json(struct strbuf *text, json_t *json)
{
    if (!json || json_dump_callback(json, append_bytes, text, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)) != 0)
        text->failed = true;
    json_decref(json);
}

json_t *json_word(const char *word)
{
    berth_error shown;

    error_write(&shown, "%s", word);
    return json_string(shown.message);
}

void json_put_in(json_t **json, const char *map, const char *key, json_t *value)
{
    json_t *inner = json_object_get(*json, map) ? json_incref(json_object_get(*json, map)) : json_object();

    json_put(&inner, key, value);
    json_put(json, map, inner);
}
