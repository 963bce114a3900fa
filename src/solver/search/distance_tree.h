/*
 * Hierarchical distances as a binary tree. The leaves are nodes, and every node of a subtree's left half has
 * the same round trip to every node of its right half. So what two halves add to step 7 together depends only
 * on how many home nodes each has.
 */
#pragma once

#include "solver/search/inventory.h"

struct subtree {
    int first, size; /* its nodes, as positions in the tree's `nodes` */
    int left, right; /* NONE for a leaf */
    int round_trip;  /* between the halves */
};

struct distance_tree {
    int *nodes;
    int node_count;
    struct subtree *subtrees; /* the root is first, and each comes before its halves */
    int subtree_count;
};

/* False if the distances between these nodes form no such tree, or if the search has to stop. */
bool distance_tree_build(struct distance_tree *tree, const struct inventory *inventory, const int *nodes,
                         int count);

/* The smallest subtree that has the positions `first` to `last`. */
int distance_tree_cover(const struct distance_tree *tree, int first, int last);
