/* An answer as JSON. Programs read this form and ledgers store it, so fields are only ever added. */
#include "base/json.h"
#include "base/json_line.h"
#include "base/json_read.h"
#include "grant/answer.h"

static void add_pool(struct text *line, const char *key, const struct part *part, int64_t page_size)
{
    line_open(line, key, '{');
    for (const struct share *share = part->shares; share < part->shares + part->share_count; share++)
        if (share->page_size == page_size)
            line_number(line, number_text(share->node_id).text, share->amount);
    line_close(line, '}');
}

static void add_huge_pages(struct text *line, const char *key, const struct part *part)
{
    int64_t page_size = 0;

    line_open(line, key, '{');
    for (int i = 0; i < part->share_count; i++) {
        if (part->shares[i].page_size != page_size) {
            page_size = part->shares[i].page_size;
            add_pool(line, size_exact(page_size).text, part, page_size);
        }
    }
    line_close(line, '}');
}

static void add_device(struct text *line, const struct granted_device *device)
{
    line_open(line, NULL, '{');
    line_string(line, "name", device->name);
    line_string(line, "kind", device->kind);
    line_string(line, "pci", device->pci);
    line_id_array(line, "numa", device->nodes);
    line_number(line, "distance", device->distance);
    line_boolean(line, "local", device->local);
    if (!device->locality_known)
        line_string(line, "locality", "unknown");
    line_close(line, '}');
}

static void add_part(struct text *line, const struct part *part)
{
    line_id_list(line, "cpus", &part->cpus);
    line_id_list(line, "held", &part->held);
    line_id_array(line, "home", &part->home);
    add_pool(line, "memory", part, 0);
    add_huge_pages(line, "hugepages", part);
    line_open(line, "devices", '[');
    for (int i = 0; i < part->device_count; i++)
        add_device(line, &part->devices[i]);
    line_close(line, ']');
    if (!idset_is_empty(&part->bound)) {
        line_id_array(line, "mem_nodes", &part->bound);
        line_string(line, "mem_mode", mem_mode_names[part->mem_mode]);
    }
    if (!idset_is_empty(&part->sealed))
        line_id_array(line, "held_nodes", &part->sealed);
}

static void add_tasks(struct text *line, const berth_answer *answer)
{
    line_open(line, "tasks", '[');
    for (int i = 0; i < answer->part_count; i++) {
        line_open(line, NULL, '{');
        line_string(line, "host", answer_host(answer, i)->name);
        add_part(line, &answer->parts[i]);
        line_close(line, '}');
    }
    line_close(line, ']');
}

static void add_seat(struct text *line, const struct seat *seat)
{
    line_open(line, NULL, '{');
    line_string(line, "name", seat->container);
    if (seat->task == NONE)
        line_string(line, "task", NULL);
    else
        line_number(line, "task", seat->task);
    line_string(line, "cpus", seat->cpus);
    line_string(line, "mems", seat->nodes);
    line_close(line, '}');
}

static void add_pod(struct text *line, const berth_answer *answer)
{
    line_open(line, "containers", '[');
    for (int i = 0; i < answer->seat_count; i++)
        add_seat(line, &answer->seats[i]);
    line_close(line, ']');
    if (answer->pod)
        line_string(line, "pod", answer->pod);
    if (answer->margin)
        add_huge_pages(line, "held_hugepages", answer->margin);
}

static void add_enforcement(struct text *line, const berth_answer *answer)
{
    if (answer->enforcement)
        line_string(line, "enforcement", answer->enforcement);
    if (answer->cgroup)
        line_string(line, "cgroup", answer->cgroup);
    if (answer->isolated)
        line_boolean(line, "isolated", true);
    if (answer->filters_devices)
        line_boolean(line, "device_filter", true);
    if (answer->caveats.count)
        line_strings(line, "caveats", &answer->caveats);
    if (answer->expires)
        line_number(line, "expires", answer->expires);
}

static void add_grant(struct text *line, const berth_answer *answer)
{
    struct arena scratch = {0};
    const struct part *total = answer->piece_count ? NULL : answer_total(answer, &scratch);

    line->failed |= scratch.failed;
    line_string(line, "host", total ? answer->machine->name : NULL);
    line_boolean(line, "optimal", answer->optimal);
    if (total)
        add_part(line, total);
    add_enforcement(line, answer);
    if (answer->whole_host)
        line_boolean(line, "held_host", true);
    if (answer->has_tasks)
        add_tasks(line, answer);
    if (answer->seat_count)
        add_pod(line, answer);
    line_strings(line, "notes", &answer->notes);
    arena_free(&scratch);
}

static void add_refusal(struct text *line, const berth_answer *answer)
{
    line_string(line, "reason", answer->reason);
    if (answer->resource)
        line_string(line, "resource", answer->resource);
    if (answer->explained)
        line_strings(line, "would_fit", &answer->would_fit);
}

void text_add_answer(struct text *line, const berth_answer *answer)
{
    line_open(line, NULL, '{');
    line_string(line, "status", status_name(answer->status));
    line_string(line, "name", answer->name);
    if (answer->status == BERTH_OK)
        add_grant(line, answer);
    else
        add_refusal(line, answer);
    line_close(line, '}');
}

json_t *answer_to_json(const berth_answer *answer)
{
    struct text line = {0};
    json_t *json = NULL;

    text_add_answer(&line, answer);
    if (!line.failed)
        json_read(line.data, line.length, &json, NULL);
    text_free(&line);
    return json;
}
