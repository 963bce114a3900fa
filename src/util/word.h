/* Text that came from a user: checking it, matching it, and making it safe to show. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_NAME_LENGTH = 255 };

/* Reads the UTF-8 character at `bytes`. Returns its length, or 0 if it is not valid. */
size_t word_decode(const char *bytes, uint32_t *point);

/* Valid UTF-8 of a sensible length, with nothing that a terminal would act on. */
bool word_is_name(const char *word);

/* A name that comes back unchanged from a list with commas. */
bool word_is_listable(const char *word);

/* Copies as much as fits, with control characters and broken UTF-8 spelled as \xNN. */
void word_escape(const char *word, char *escaped, size_t size);

/* Equality in any ASCII letter case, whatever the locale. */
bool word_is(const char *word, const char *expected);

/* The index in the NULL-terminated `words` that word_is() matches, or -1. */
int word_index(const char *word, const char *const *words);

/* The nearest of `count` words, if `typed` is a near miss for it; else NULL. */
const char *word_nearest(const char *typed, const char *const *words, int count);

/* Sentence fragments returned by value, to be used within one expression. */
struct shortstr {
    char text[512];
};

/* "did you mean X?" for a near miss, and otherwise "expected A, B or C". */
struct shortstr word_advice(const char *typed, const char *const *words, int count);

int word_count(const char *const *words);

/* Makes its ASCII letters small, in place. NULL gives NULL. */
char *word_lower(char *word);

/* Cuts the blanks from both ends, in place. */
char *word_trim(char *word);

/* How much of `word`, from its start, a shell would take as the name of a variable. */
size_t variable_name_length(const char *word);
