#include "solver/search/distance_tree.h"

/* Moves the nodes that are nearer than `round_trip` to the first one next to it. Returns how many, with it.
 */
static int gather_cluster(const berth_machine *machine, int *nodes, int count, int round_trip)
{
    int size = 1;

    for (int i = 1; i < count; i++) {
        int node = nodes[i];

        if (machine_round_trip(machine, nodes[0], node) < round_trip) {
            nodes[i] = nodes[size];
            nodes[size++] = node;
        }
    }
    return size;
}

/* Moves whole clusters to the front until they are half of the nodes, which keeps the tree shallow. */
static int gather_left_half(const berth_machine *machine, int *nodes, int count, int round_trip)
{
    int size = 0;

    while (size < count / 2) {
        int more = gather_cluster(machine, nodes + size, count - size, round_trip);

        if (size + more == count)
            break;
        size += more;
    }
    return size;
}

static bool are_halves(const berth_machine *machine, const int *nodes, int count, int left, int round_trip)
{
    for (int i = 0; i < left; i++)
        for (int j = left; j < count; j++)
            if (machine_round_trip(machine, nodes[i], nodes[j]) != round_trip)
                return false;
    return true;
}

/* Returns the new subtree, or NONE. */
static int add_subtree(struct distance_tree *tree, const struct inventory *inventory, int first, int size)
{
    const berth_machine *machine = inventory->machine;
    int index = tree->subtree_count++;
    struct subtree *subtree = &tree->subtrees[index];
    int *nodes = tree->nodes + first;

    *subtree = (struct subtree){first, size, NONE, NONE, 0};
    if (size == 1)
        return index;
    for (int i = 1; i < size; i++)
        subtree->round_trip = MAX(subtree->round_trip, machine_round_trip(machine, nodes[0], nodes[i]));
    int left = gather_left_half(machine, nodes, size, subtree->round_trip);
    if (!are_halves(machine, nodes, size, left, subtree->round_trip) ||
        !inventory_spend(inventory, size + left * (size - left) / 4))
        return NONE;
    subtree->left = add_subtree(tree, inventory, first, left);
    if (subtree->left != NONE)
        subtree->right = add_subtree(tree, inventory, first + left, size - left);
    return subtree->right == NONE ? NONE : index;
}

bool distance_tree_build(struct distance_tree *tree, const struct inventory *inventory, const int *nodes,
                         int count)
{
    *tree = (struct distance_tree){
        .nodes = arena_copy(inventory->arena, nodes, (size_t)count, sizeof *nodes),
        .node_count = count,
        .subtrees = arena_array(inventory->arena, struct subtree, 2 * count - 1),
    };
    return tree->nodes && tree->subtrees && add_subtree(tree, inventory, 0, count) != NONE;
}

int distance_tree_cover(const struct distance_tree *tree, int first, int last)
{
    int index = 0;

    while (tree->subtrees[index].size > 1) {
        const struct subtree *subtree = &tree->subtrees[index];
        int middle = tree->subtrees[subtree->right].first;

        if (first < middle && last >= middle)
            break;
        index = last < middle ? subtree->left : subtree->right;
    }
    return index;
}
