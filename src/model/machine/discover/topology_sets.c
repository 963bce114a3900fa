#include "model/machine/discover/topology_sets.h"

#include <stdlib.h>
#include <string.h>

enum { WORD_BITS = 32, WORD_DIGITS = WORD_BITS / 4 };

const char *const set_names[SETS] = {"cpuset", "complete_cpuset", "nodeset", "complete_nodeset"};

bool hwloc_set_parse(const char *text, struct idset *set)
{
    size_t index = 0;

    *set = (struct idset){0};
    if (*text == ',')
        return false;
    for (const char *comma = text; (comma = strchr(comma, ',')); comma++)
        index++;
    for (;; index--) {
        bool marked = strncmp(text, "0x", 2) == 0;
        const char *digits = marked ? text + 2 : text;
        size_t length = strspn(digits, "0123456789abcdefABCDEF");
        uint64_t word = length ? strtoull(digits, NULL, 16) : 0;

        if (length > WORD_DIGITS || digits[length] != (index ? ',' : '\0') || (!length && (marked || !index)))
            return false;
        if (word && index >= MAX_IDS / WORD_BITS)
            return false;
        if (word)
            set->word[index / 2] |= word << (index % 2 * WORD_BITS);
        if (!index)
            return true;
        text = digits + length + 1;
    }
}

const char *object_sets_attach(const struct object_sets *object, struct object_sets *parent)
{
    const struct idset *own = object->set;

    if (!idset_within(&own[SET_CPUS], &own[SET_ALL_CPUS]) ||
        !idset_within(&own[SET_NODES], &own[SET_ALL_NODES]))
        return "has a set that goes beyond its complete set";
    if (!parent)
        return NULL;
    /* In format 1 a node is the parent of its CPUs, which may be near other nodes too. */
    for (int i = 0; i < (parent->shares_cpus ? SET_NODES : SETS); i++)
        if (!idset_within(&own[i], &parent->set[i]))
            return "has CPUs or nodes that its parent lacks";
    if (object->shares_cpus)
        return NULL;
    if (idset_overlaps(&own[SET_ALL_CPUS], &parent->cpus_of_children))
        return "has CPUs of another object beside it";
    idset_unite(&parent->cpus_of_children, &own[SET_ALL_CPUS]);
    return NULL;
}
