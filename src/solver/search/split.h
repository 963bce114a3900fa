/* Enumerates the ways to split a task's units over the core classes of a home. */
#pragma once

#include "solver/search/choice.h"

/* The choice is valid only during the call. Returns whether to continue. */
typedef bool split_visitor(void *context, const struct choice *choice);

/*
 * Visits every split that meets the hard rules, starting with one as near to `targets` (units by
 * home node) as they allow. With no targets, earlier nodes give all that they can.
 */
void split_search(const struct node_limits *limits, const int *home, int width, const int *targets,
                  split_visitor *visit, void *context);

bool split_exists(const struct node_limits *limits, const int *home, int width);
