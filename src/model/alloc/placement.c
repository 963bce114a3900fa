#include "model/alloc/placement.h"

#include <string.h>

void placement_free(struct placement *placement)
{
    for (int i = 0; i < placement->piece_count; i++)
        placement_free(&placement->pieces[i]);
    arena_free(&placement->arena);
    *placement = (struct placement){.machine = placement->machine};
}

/* The copy's shares can grow, as the original's can. */
static void copy_part(struct arena *arena, struct part *copy, const struct part *part)
{
    *copy = *part;
    copy->shares = NULL;
    copy->share_count = 0;
    for (int i = 0; i < part->share_count; i++)
        part_add_share(arena, copy, part->shares[i]);
    copy->devices = arena_array(arena, struct granted_device, part->device_count);
    for (int i = 0; copy->devices && i < part->device_count; i++) {
        struct granted_device *device = &copy->devices[i];

        *device = part->devices[i];
        device->name = arena_string(arena, device->name);
        device->kind = arena_string(arena, device->kind);
        device->pci = arena_string(arena, device->pci);
        device->selector = arena_string(arena, device->selector);
        device->nodes = arena_copy(arena, device->nodes, 1, sizeof *device->nodes);
    }
}

bool placement_append(struct placement *placement, const struct placement *more)
{
    struct arena *arena = &placement->arena;
    struct part *parts = arena_array(arena, struct part, placement->part_count + more->part_count);

    if (!parts)
        return false;
    for (int i = 0; i < placement->part_count; i++)
        parts[i] = placement->parts[i];
    for (int i = 0; i < more->part_count; i++)
        copy_part(arena, &parts[placement->part_count++], &more->parts[i]);
    placement->parts = parts;
    for (int i = 0; i < more->notes.count; i++)
        strings_add(arena, &placement->notes, more->notes.item[i]);
    placement->optimal &= more->optimal;
    score_add(&placement->score, &more->score, 1);
    return !arena->failed;
}

static void copy_pod(struct placement *copy, const struct placement *placement)
{
    struct arena *arena = &copy->arena;

    copy->pod = arena_string(arena, placement->pod);
    if (placement->margin && (copy->margin = arena_new(arena, struct part)))
        copy_part(arena, copy->margin, placement->margin);
    copy->seats = arena_array(arena, struct seat, placement->seat_count);
    for (int i = 0; copy->seats && i < placement->seat_count; i++) {
        const struct seat *seat = &placement->seats[i];

        copy->seats[copy->seat_count++] =
            (struct seat){arena_string(arena, seat->container), seat->task, arena_string(arena, seat->cpus),
                          arena_string(arena, seat->nodes)};
    }
}

bool placement_copy(struct placement *copy, const struct placement *placement)
{
    *copy = (struct placement){.machine = placement->machine,
                               .has_tasks = placement->has_tasks,
                               .optimal = true,
                               .whole_host = placement->whole_host};
    copy_pod(copy, placement);
    return placement_append(copy, placement);
}

struct idset placement_held_cpus(const struct placement *placement)
{
    struct idset held = {0};

    for (int i = 0; i < placement->part_count; i++)
        idset_unite(&held, &placement->parts[i].held);
    return held;
}

static int compare_shares(const struct share *left, const struct share *right)
{
    return left->page_size != right->page_size ? compare(left->page_size, right->page_size)
                                               : compare(left->node_id, right->node_id);
}

void part_add_share(struct arena *arena, struct part *part, struct share share)
{
    int at = part->share_count;

    if (!share.amount)
        return;
    while (at && compare_shares(&part->shares[at - 1], &share) > 0)
        at--;
    if (at && compare_shares(&part->shares[at - 1], &share) == 0) {
        part->shares[at - 1].amount += share.amount;
        return;
    }
    struct share *shares = arena_grow(arena, part->shares, part->share_count, sizeof share);
    if (!shares)
        return;
    memmove(&shares[at + 1], &shares[at], (size_t)(part->share_count++ - at) * sizeof share);
    shares[at] = share;
    part->shares = shares;
}

int64_t share_pages(const struct share *share)
{
    return share->page_size ? share->amount : divide_up(share->amount, BASE_PAGE);
}

int64_t part_bytes(const struct part *part, int node_id, int64_t page_size)
{
    int64_t amount = 0;

    for (int i = 0; i < part->share_count; i++)
        if (part->shares[i].page_size == page_size && (node_id == NONE || part->shares[i].node_id == node_id))
            amount += part->shares[i].amount;
    return amount * MAX(page_size, 1);
}

static void add_part(struct arena *arena, struct part *total, const struct part *part)
{
    idset_unite(&total->cpus, &part->cpus);
    idset_unite(&total->held, &part->held);
    idset_unite(&total->home, &part->home);
    idset_unite(&total->bound, &part->bound);
    idset_unite(&total->sealed, &part->sealed);
    for (int i = 0; i < part->share_count; i++)
        part_add_share(arena, total, part->shares[i]);
    for (int i = 0; i < part->device_count; i++)
        total->devices[total->device_count++] = part->devices[i];
}

const struct part *placement_total(const struct placement *placement, struct arena *arena)
{
    int devices = 0;

    if (placement->part_count == 1)
        return placement->parts;
    for (int i = 0; i < placement->part_count; i++)
        devices += placement->parts[i].device_count;
    struct part *total = arena_new(arena, struct part);
    if (!total || !(total->devices = arena_array(arena, struct granted_device, devices)))
        return NULL;
    total->mem_mode = placement->parts[0].mem_mode;
    for (int i = 0; i < placement->part_count; i++)
        add_part(arena, total, &placement->parts[i]);
    return arena->failed ? NULL : total;
}

int granted_device_find(const berth_machine *machine, const struct granted_device *device)
{
    return machine_find_device(machine, device->pci ? device->pci : device->name);
}

bool want_matches(const struct want *want, const struct device *device)
{
    if (want->kind == NONE)
        return device_is_called(device, want->name);
    return device_is_selected(device, want->kind, want->name);
}
