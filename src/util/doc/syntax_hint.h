/*
 * What editors, word processors and pasting do to YAML and JSON. A parser's own words rarely lead to these,
 * and some cannot be seen on a screen. Each function gives advice in parentheses after a space, or "".
 */
#pragma once

#include <stddef.h>

/* A character that only looks like the one that was meant. */
const char *syntax_hint_in_characters(const char *text);
const char *syntax_hint_in_next_character(const char *text);

/* What YAML would take as a part of a key or a name that has no quotes, though nobody means it so. */
const char *syntax_hint_in_bare_word(const char *word);

/* The likely cause of a syntax error that was found on this line, which counts from 1. */
const char *syntax_hint_near_line(const char *content, size_t length, size_t line);
