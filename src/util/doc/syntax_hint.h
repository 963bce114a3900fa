/*
 * What word processors and pasting leave in a file. A parser's own words rarely lead to these, and some
 * cannot be seen on a screen. Each function gives advice in parentheses after a space, or "".
 */
#pragma once

#include "util/word.h"

/* A stray character: one that is invisible, or only looks like ASCII. */
struct shortstr syntax_hint_in_characters(const char *text);
struct shortstr syntax_hint_in_next_character(const char *text);

/* What YAML would take as a part of a key or a name that has no quotes, though nobody means it so. */
struct shortstr syntax_hint_in_bare_word(const char *word);

/* The likely cause of a syntax error that was found on this line, which counts from 1. */
struct shortstr syntax_hint_near_line(const char *content, size_t length, size_t line);
