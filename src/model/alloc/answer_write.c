/* An answer as JSON. Programs read this form and ledgers store it, so fields are only ever added. */
#include "model/alloc/answer.h"
#include "util/doc/json.h"
#include "util/doc/json_line.h"

static void add_pool(struct strbuf *line, const char *key, const struct task_alloc *alloc, int64_t page_size)
{
    line_open(line, key, '{');
    for (const struct mem_alloc *mem = alloc->mem; mem < alloc->mem + alloc->mem_count; mem++)
        if (mem->page_size == page_size)
            line_number(line, number_text(mem->node_id).text, mem->amount);
    line_close(line, '}');
}

static void add_huge_pages(struct strbuf *line, const char *key, const struct task_alloc *alloc)
{
    int64_t page_size = 0;

    line_open(line, key, '{');
    for (int i = 0; i < alloc->mem_count; i++) {
        if (alloc->mem[i].page_size != page_size) {
            page_size = alloc->mem[i].page_size;
            add_pool(line, size_exact(page_size).text, alloc, page_size);
        }
    }
    line_close(line, '}');
}

static void add_device(struct strbuf *line, const struct granted_device *device)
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

static void add_task(struct strbuf *line, const struct task_alloc *alloc)
{
    line_id_list(line, "cpus", &alloc->cpus);
    line_id_list(line, "held", &alloc->held);
    line_id_array(line, "home", &alloc->home);
    add_pool(line, "memory", alloc, 0);
    add_huge_pages(line, "hugepages", alloc);
    line_open(line, "devices", '[');
    for (int i = 0; i < alloc->device_count; i++)
        add_device(line, &alloc->devices[i]);
    line_close(line, ']');
    if (alloc->ranks > 1)
        line_number(line, "ranks", alloc->ranks);
    if (alloc->near.count)
        line_strings(line, "near", &alloc->near);
    if (!idset_is_empty(&alloc->bound)) {
        line_id_array(line, "mem_nodes", &alloc->bound);
        line_string(line, "mem_mode", mem_mode_names[alloc->mem_mode]);
    }
    if (!idset_is_empty(&alloc->exclusive_nodes))
        line_id_array(line, "held_nodes", &alloc->exclusive_nodes);
}

static void add_tasks(struct strbuf *line, const struct placement *placement)
{
    line_open(line, "tasks", '[');
    for (int i = 0; i < placement->task_count; i++) {
        line_open(line, NULL, '{');
        line_string(line, "host", placement_host(placement, i)->name);
        add_task(line, &placement->tasks[i]);
        line_close(line, '}');
    }
    line_close(line, ']');
}

static void add_container(struct strbuf *line, const struct container_alloc *container)
{
    line_open(line, NULL, '{');
    line_string(line, "name", container->container);
    if (container->task == NONE)
        line_string(line, "task", NULL);
    else
        line_number(line, "task", container->task);
    line_string(line, "cpus", container->cpus);
    line_string(line, "mems", container->nodes);
    line_close(line, '}');
}

static void add_pod(struct strbuf *line, const struct placement *placement)
{
    line_open(line, "containers", '[');
    for (int i = 0; i < placement->container_count; i++)
        add_container(line, &placement->containers[i]);
    line_close(line, ']');
    if (placement->pod)
        line_string(line, "pod", placement->pod);
    if (placement->held_hugepages)
        add_huge_pages(line, "held_hugepages", placement->held_hugepages);
}

static void add_enforcement(struct strbuf *line, const struct grant *grant)
{
    if (grant->enforcement)
        line_string(line, "enforcement", grant->enforcement);
    if (grant->cgroup)
        line_string(line, "cgroup", grant->cgroup);
    if (grant->isolated)
        line_boolean(line, "isolated", true);
    if (grant->unbalanced)
        line_boolean(line, "load_balancing", false);
    if (grant->housekeeping)
        line_string(line, "housekeeping", grant->housekeeping);
    if (grant->power.has_latency)
        line_number(line, "latency", grant->power.latency);
    if (grant->power.governor)
        line_string(line, "governor", grant->power.governor);
    if (grant->launched)
        line_boolean(line, "launched", true);
    if (grant->movable)
        line_boolean(line, "movable", true);
    if (grant->filters_devices)
        line_boolean(line, "device_filter", true);
    if (grant->visible_devices.count)
        line_strings(line, "visible_devices", &grant->visible_devices);
    if (grant->caveats.count)
        line_strings(line, "caveats", &grant->caveats);
    if (grant->expires)
        line_number(line, "expires", grant->expires);
}

void strbuf_add_grant(struct strbuf *line, const struct grant *grant)
{
    const struct placement *placement = &grant->placement;
    CLEANUP(arena_free) struct arena scratch = {0};
    const struct task_alloc *total = placement->host_count ? NULL : placement_total(placement, &scratch);

    line->failed |= scratch.failed;
    line_open(line, NULL, '{');
    line_string(line, "status", status_name(BERTH_OK));
    line_string(line, "name", grant->name);
    line_string(line, "host", total ? placement->machine->name : NULL);
    line_boolean(line, "optimal", placement->optimal);
    if (total)
        add_task(line, total);
    add_enforcement(line, grant);
    if (grant->step_of)
        line_string(line, "step_of", grant->step_of);
    if (placement->whole_host)
        line_boolean(line, "held_host", true);
    if (placement->has_tasks)
        add_tasks(line, placement);
    if (placement->container_count)
        add_pod(line, placement);
    line_strings(line, "notes", &placement->notes);
    line_close(line, '}');
}

static void add_refusal(struct strbuf *line, berth_status status, const struct refusal *refusal)
{
    line_open(line, NULL, '{');
    line_string(line, "status", status_name(status));
    line_string(line, "name", refusal->name);
    line_string(line, "reason", refusal->reason);
    if (refusal->resource)
        line_string(line, "resource", refusal->resource);
    if (refusal->explained)
        line_strings(line, "would_fit", &refusal->would_fit);
    line_close(line, '}');
}

void strbuf_add_answer(struct strbuf *line, const berth_answer *answer)
{
    if (answer->status == BERTH_OK)
        strbuf_add_grant(line, &answer->grant);
    else
        add_refusal(line, answer->status, &answer->refusal);
}

/* There is one writer of this form, so the trees are read from its lines. */
static json_t *line_to_json(const struct strbuf *line)
{
    json_t *json = NULL;

    if (!line->failed)
        json_read_stored(line->data, &json, NULL);
    return json;
}

json_t *grant_to_json(const struct grant *grant)
{
    CLEANUP(strbuf_free) struct strbuf line = {0};

    strbuf_add_grant(&line, grant);
    return line_to_json(&line);
}

json_t *answer_to_json(const berth_answer *answer)
{
    CLEANUP(strbuf_free) struct strbuf line = {0};

    strbuf_add_answer(&line, answer);
    return line_to_json(&line);
}
