#include "util/doc/yaml_write.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <yaml.h>

#include "util/doc/syntax_hint.h"
#include "util/word.h"

enum { NO_LINE_LIMIT = -1 };

static int add_output(void *text, unsigned char *bytes, size_t length)
{
    strbuf_append(text, (const char *)bytes, length);
    return 1;
}

static bool is_list_of_maps(const json_t *json)
{
    return json_is_object(json_array_get(json, 0));
}

static bool needs_lines(json_t *json)
{
    const char *key;
    json_t *value;

    json_object_foreach (json, key, value)
        if (needs_lines(value))
            return true;
    return is_list_of_maps(json);
}

static int add_scalar(yaml_document_t *document, const char *word)
{
    bool needs_quotes =
        !*word || word_is(word, "null") || word_is(word, "~") || *syntax_hint_in_bare_word(word).text;

    return yaml_document_add_scalar(document, NULL, (const yaml_char_t *)word, (int)strlen(word),
                                    needs_quotes ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE);
}

/* The new node's id, or 0 on failure. */
static int add_node(yaml_document_t *document, json_t *json, bool is_root)
{
    bool lines = is_root || needs_lines(json);
    char number[32];
    const char *key;
    json_t *value;
    size_t index;

    if (json_is_string(json))
        return add_scalar(document, json_string_value(json));
    if (json_is_boolean(json))
        return add_scalar(document, json_is_true(json) ? "true" : "false");
    if (json_is_integer(json)) {
        snprintf(number, sizeof number, "%" PRId64, (int64_t)json_integer_value(json));
        return add_scalar(document, number);
    }
    int node = json_is_array(json)
                   ? yaml_document_add_sequence(document, NULL,
                                                lines ? YAML_BLOCK_SEQUENCE_STYLE : YAML_FLOW_SEQUENCE_STYLE)
                   : yaml_document_add_mapping(document, NULL,
                                               lines ? YAML_BLOCK_MAPPING_STYLE : YAML_FLOW_MAPPING_STYLE);
    json_array_foreach (json, index, value) {
        int item = node ? add_node(document, value, false) : 0;

        node = item && yaml_document_append_sequence_item(document, node, item) ? node : 0;
    }
    json_object_foreach (json, key, value) {
        int name = node ? add_scalar(document, key) : 0;
        int item = name ? add_node(document, value, false) : 0;

        node = item && yaml_document_append_mapping_pair(document, node, name, item) ? node : 0;
    }
    return node;
}

void strbuf_add_yaml(struct strbuf *text, json_t *json)
{
    json_auto_t *taken = json;
    CLEANUP(yaml_emitter_delete) yaml_emitter_t emitter = {0};
    /* Dumping empties the document, so it can be deleted either way. */
    CLEANUP(yaml_document_delete) yaml_document_t document = {0};

    if (!taken || !yaml_emitter_initialize(&emitter)) {
        text->failed = true;
        return;
    }
    yaml_emitter_set_output(&emitter, add_output, text);
    yaml_emitter_set_width(&emitter, NO_LINE_LIMIT);
    yaml_emitter_set_unicode(&emitter, 1);
    if (!yaml_emitter_open(&emitter) || !yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1) ||
        !add_node(&document, taken, true) || !yaml_emitter_dump(&emitter, &document) ||
        !yaml_emitter_flush(&emitter))
        text->failed = true;
}
