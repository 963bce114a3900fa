/* The public calls that read an answer. */
#include "model/alloc/answer.h"

static const char *sentence_at(const struct strings *sentences, size_t index)
{
    return index < (size_t)sentences->count ? sentences->item[index] : NULL;
}

/* ---- Of any answer ---- */

berth_status berth_answer_status(const berth_answer *answer)
{
    return answer->status;
}

const char *berth_answer_name(const berth_answer *answer)
{
    return answer->status == BERTH_OK ? answer->grant.name : answer->refusal.name;
}

/* ---- Of a refusal ---- */

const char *berth_answer_reason(const berth_answer *answer)
{
    return answer->refusal.reason;
}

const char *berth_answer_resource(const berth_answer *answer)
{
    return answer->refusal.resource;
}

const char *berth_answer_suggestion(const berth_answer *answer, size_t index)
{
    return sentence_at(&answer->refusal.would_fit, index);
}

/* ---- Of a placement ---- */

bool berth_answer_is_optimal(const berth_answer *answer)
{
    return answer->grant.placement.optimal;
}

bool berth_answer_holds_host(const berth_answer *answer)
{
    const struct placement *placement = &answer->grant.placement;

    return placement->host_count ? placement->hosts->whole_host : placement->whole_host;
}

const char *berth_answer_note(const berth_answer *answer, size_t index)
{
    return sentence_at(&answer->grant.placement.notes, index);
}

size_t berth_answer_tasks(const berth_answer *answer)
{
    return (size_t)answer->grant.placement.task_count;
}

/* One that holds nothing, past the last. */
static const struct task_alloc *task_at(const berth_answer *answer, size_t task)
{
    static const struct task_alloc none;

    return task < berth_answer_tasks(answer) ? &answer->grant.placement.tasks[task] : &none;
}

const char *berth_answer_host(const berth_answer *answer, size_t task)
{
    return task < berth_answer_tasks(answer) ? placement_host(&answer->grant.placement, (int)task)->name
                                             : NULL;
}

size_t berth_answer_cpus(const berth_answer *answer, size_t task, int *cpus, size_t room)
{
    return idset_to_array(&task_at(answer, task)->cpus, cpus, room);
}

size_t berth_answer_home(const berth_answer *answer, size_t task, int *nodes, size_t room)
{
    return idset_to_array(&task_at(answer, task)->home, nodes, room);
}

size_t berth_answer_held_cpus(const berth_answer *answer, size_t task, int *cpus, size_t room)
{
    return idset_to_array(&task_at(answer, task)->held, cpus, room);
}

size_t berth_answer_held_nodes(const berth_answer *answer, size_t task, int *nodes, size_t room)
{
    return idset_to_array(&task_at(answer, task)->exclusive_nodes, nodes, room);
}

size_t berth_answer_memory_nodes(const berth_answer *answer, size_t task, int *nodes, size_t room)
{
    return idset_to_array(&task_at(answer, task)->bound, nodes, room);
}

const char *berth_answer_memory_mode(const berth_answer *answer, size_t task)
{
    const struct task_alloc *alloc = task_at(answer, task);

    return idset_is_empty(&alloc->bound) ? NULL : mem_mode_names[alloc->mem_mode];
}

size_t berth_answer_page_sizes(const berth_answer *answer, size_t task, uint64_t *sizes, size_t room)
{
    const struct task_alloc *alloc = task_at(answer, task);
    int64_t last = 0;
    size_t count = 0;

    for (int i = 0; i < alloc->mem_count; i++) {
        if (alloc->mem[i].page_size == last)
            continue;
        last = alloc->mem[i].page_size;
        if (count < room)
            sizes[count] = (uint64_t)last;
        count++;
    }
    return count;
}

uint64_t berth_answer_memory(const berth_answer *answer, size_t task, int node, uint64_t page_size)
{
    return node >= 0 ? (uint64_t)task_alloc_bytes(task_at(answer, task), node, (int64_t)page_size) : 0;
}

static const struct granted_device *device_at(const berth_answer *answer, size_t task, size_t index)
{
    static const struct granted_device none = {.distance = NONE};
    const struct task_alloc *alloc = task_at(answer, task);

    return index < (size_t)alloc->device_count ? &alloc->devices[index] : &none;
}

const char *berth_answer_device(const berth_answer *answer, size_t task, size_t index)
{
    return device_at(answer, task, index)->name;
}

const char *berth_answer_device_kind(const berth_answer *answer, size_t task, size_t index)
{
    return device_at(answer, task, index)->kind;
}

const char *berth_answer_device_pci(const berth_answer *answer, size_t task, size_t index)
{
    return device_at(answer, task, index)->pci;
}

int berth_answer_device_distance(const berth_answer *answer, size_t task, size_t index)
{
    return device_at(answer, task, index)->distance;
}

bool berth_answer_device_is_local(const berth_answer *answer, size_t task, size_t index)
{
    return device_at(answer, task, index)->local;
}

size_t berth_answer_device_nodes(const berth_answer *answer, size_t task, size_t index, int *nodes,
                                 size_t room)
{
    const struct granted_device *device = device_at(answer, task, index);

    return device->locality_known ? idset_to_array(device->nodes, nodes, room) : 0;
}

/* ---- Of a pod ---- */

const char *berth_answer_pod(const berth_answer *answer)
{
    return answer->grant.placement.pod;
}

uint64_t berth_answer_held_memory(const berth_answer *answer, int node, uint64_t page_size)
{
    const struct task_alloc *held = answer->grant.placement.held_hugepages;

    return held && node >= 0 ? (uint64_t)task_alloc_bytes(held, node, (int64_t)page_size) : 0;
}

static const struct container_alloc *container_at(const berth_answer *answer, size_t container)
{
    static const struct container_alloc none = {.task = NONE, .cpus = "", .nodes = ""};
    const struct placement *placement = &answer->grant.placement;

    return container < (size_t)placement->container_count ? &placement->containers[container] : &none;
}

static size_t list_to_array(const char *list, int *ids, size_t room)
{
    struct idset set;

    return idset_parse(list, &set) ? idset_to_array(&set, ids, room) : 0;
}

const char *berth_answer_container(const berth_answer *answer, size_t container)
{
    return container_at(answer, container)->container;
}

int berth_answer_container_task(const berth_answer *answer, size_t container)
{
    return container_at(answer, container)->task;
}

size_t berth_answer_container_cpus(const berth_answer *answer, size_t container, int *cpus, size_t room)
{
    return list_to_array(container_at(answer, container)->cpus, cpus, room);
}

size_t berth_answer_container_nodes(const berth_answer *answer, size_t container, int *nodes, size_t room)
{
    return list_to_array(container_at(answer, container)->nodes, nodes, room);
}

/* ---- Of a grant ---- */

uid_t berth_answer_owner(const berth_answer *answer)
{
    return answer->grant.kind == BERTH_GRANT_NONE ? (uid_t)-1 : answer->grant.uid;
}

berth_grant_kind berth_answer_kind(const berth_answer *answer)
{
    return answer->grant.kind;
}

int64_t berth_answer_since(const berth_answer *answer)
{
    return answer->grant.created;
}

int64_t berth_answer_expires(const berth_answer *answer)
{
    return answer->grant.expires;
}

const char *berth_answer_request(const berth_answer *answer)
{
    return answer->grant.request;
}

const char *berth_answer_command(const berth_answer *answer)
{
    return answer->grant.command;
}

const char *berth_answer_enforcement(const berth_answer *answer)
{
    return answer->grant.enforcement;
}

const char *berth_answer_cgroup(const berth_answer *answer)
{
    return answer->grant.cgroup;
}

bool berth_answer_is_load_balanced(const berth_answer *answer)
{
    return !answer->grant.unbalanced;
}

const char *berth_answer_housekeeping(const berth_answer *answer)
{
    return answer->grant.housekeeping;
}

int berth_answer_latency(const berth_answer *answer)
{
    return answer->grant.power.has_latency ? answer->grant.power.latency : NONE;
}

const char *berth_answer_governor(const berth_answer *answer)
{
    return answer->grant.power.governor;
}

bool berth_answer_is_isolated(const berth_answer *answer)
{
    return answer->grant.isolated;
}

bool berth_answer_filters_devices(const berth_answer *answer)
{
    return answer->grant.filters_devices;
}

const char *berth_answer_caveat(const berth_answer *answer, size_t index)
{
    return sentence_at(&answer->grant.caveats, index);
}

const char *berth_answer_problem(const berth_answer *answer, size_t index)
{
    return sentence_at(&answer->grant.problems, index);
}

int64_t berth_answer_time_limit(const berth_answer *answer)
{
    return answer->time_limit ? answer->time_limit : -1;
}
