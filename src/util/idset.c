#include "util/idset.h"

#include <stdio.h>
#include <string.h>

#include "util/numbers.h"
#include "util/range.h"

/* Most sets have only a few low ids, so the loops pass over empty blocks of words with one test. */
enum { BLOCK_WORDS = 16 };

static inline bool block_is_empty(const struct idset *set, int first)
{
    uint64_t any = 0;

    for (int i = 0; i < BLOCK_WORDS; i++)
        any |= set->word[first + i];
    return !any;
}

int idset_next(const struct idset *set, int from)
{
    uint64_t mask = ~UINT64_C(0) << (from % 64);

    for (int i = from / 64; i < IDSET_WORDS; i++, mask = ~UINT64_C(0)) {
        if (set->word[i] & mask)
            return i * 64 + __builtin_ctzll(set->word[i] & mask);
        while ((i + 1) % BLOCK_WORDS == 0 && i + 1 < IDSET_WORDS && block_is_empty(set, i + 1))
            i += BLOCK_WORDS;
    }
    return NONE;
}

int idset_count(const struct idset *set)
{
    int count = 0;

    for (int block = 0; block < IDSET_WORDS; block += BLOCK_WORDS) {
        if (block_is_empty(set, block))
            continue;
        /* Without a popcount instruction, each word costs a call. */
        int end = block + BLOCK_WORDS;
        while (!set->word[end - 1])
            end--;
        for (int i = block; i < end; i++)
            count += __builtin_popcountll(set->word[i]);
    }
    return count;
}

bool idset_is_empty(const struct idset *set)
{
    return idset_next(set, 0) == NONE;
}

bool idset_equal(const struct idset *left, const struct idset *right)
{
    return memcmp(left, right, sizeof *left) == 0;
}

bool idset_overlaps(const struct idset *left, const struct idset *right)
{
    uint64_t shared = 0;

    for (int i = 0; i < IDSET_WORDS; i++)
        shared |= left->word[i] & right->word[i];
    return shared != 0;
}

bool idset_within(const struct idset *part, const struct idset *whole)
{
    uint64_t outside = 0;

    for (int i = 0; i < IDSET_WORDS; i++)
        outside |= part->word[i] & ~whole->word[i];
    return outside == 0;
}

void idset_fill(struct idset *set)
{
    memset(set, 0xff, sizeof *set);
}

void idset_unite(struct idset *set, const struct idset *other)
{
    for (int block = 0; block < IDSET_WORDS; block += BLOCK_WORDS) {
        if (block_is_empty(other, block))
            continue;
        for (int i = block; i < block + BLOCK_WORDS; i++)
            set->word[i] |= other->word[i];
    }
}

void idset_intersect(struct idset *set, const struct idset *other)
{
    for (int i = 0; i < IDSET_WORDS; i++)
        set->word[i] &= other->word[i];
}

void idset_subtract(struct idset *set, const struct idset *other)
{
    for (int i = 0; i < IDSET_WORDS; i++)
        set->word[i] &= ~other->word[i];
}

static void add_span(struct idset *set, int low, int high)
{
    for (int word = low / 64; word <= high / 64; word++) {
        uint64_t from = word == low / 64 ? ~UINT64_C(0) << (low % 64) : ~UINT64_C(0);

        set->word[word] |= word == high / 64 ? from & ~UINT64_C(0) >> (63 - high % 64) : from;
    }
}

bool idset_parse(const char *list, struct idset *set)
{
    *set = (struct idset){0};
    if (!list[strspn(list, " \t\n")])
        return true;
    for (;;) {
        struct span span;

        if (!span_scan(&list, count_scan, &span) || span.high >= MAX_IDS)
            return false;
        add_span(set, (int)span.low, (int)span.high);
        if (*list != ',')
            return !*list;
        list++;
    }
}

/* Writes the run of ids that starts at `first`, and returns the start of the next. */
static int format_run(const struct idset *set, int first, char run[static 32])
{
    int last = first;

    while (last + 1 < MAX_IDS && idset_has(set, last + 1))
        last++;
    int next = idset_next(set, last + 1);
    char *end = stpcpy(run, number_text(first).text);
    if (last != first)
        end = stpcpy(stpcpy(end, "-"), number_text(last).text);
    stpcpy(end, next == NONE ? "" : ",");
    return next;
}

void strbuf_add_idset(struct strbuf *text, const struct idset *set)
{
    char run[32];

    for (int id = idset_next(set, 0); id != NONE;) {
        id = format_run(set, id, run);
        strbuf_add(text, run);
    }
}

struct shortstr idset_shortstr(const struct idset *set)
{
    enum { MAX_LENGTH = 200 };
    struct shortstr list = {"none"};
    char run[32];
    int id = idset_next(set, 0);

    for (size_t used = 0; id != NONE && used < MAX_LENGTH;) {
        id = format_run(set, id, run);
        const char *rest = id != NONE && used + strlen(run) >= MAX_LENGTH ? "..." : "";
        used += (size_t)snprintf(list.text + used, sizeof list.text - used, "%s%s", run, rest);
    }
    return list;
}

struct shortstr idset_named(const char *noun, const struct idset *set)
{
    struct shortstr named;

    snprintf(named.text, sizeof named.text, "%s%s %.300s", noun, plural(idset_count(set)),
             idset_shortstr(set).text);
    return named;
}

const char *idset_string(struct arena *arena, const struct idset *set)
{
    CLEANUP(strbuf_free) struct strbuf text = {0};

    strbuf_add_idset(&text, set);
    arena->failed |= text.failed;
    return text.failed ? NULL : arena_string(arena, strbuf_string(&text));
}

struct idset idset_from_array(const int *ids, size_t count)
{
    struct idset set = {0};

    for (size_t i = 0; i < count; i++)
        if (ids[i] >= 0 && ids[i] < MAX_IDS)
            idset_add(&set, ids[i]);
    return set;
}

size_t idset_to_array(const struct idset *set, int *ids, size_t room)
{
    size_t count = 0;

    idset_foreach (id, set) {
        if (count < room)
            ids[count] = id;
        count++;
    }
    return count;
}
