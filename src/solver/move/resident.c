#include "solver/move/resident.h"

#include "solver/move/changed_request.h"
#include "solver/relation.h"
#include "solver/verify/verify.h"

static int cores_of(const berth_machine *machine, const struct idset *cpus)
{
    int cores = 0;

    for (int i = 0; i < machine->core_count; i++)
        cores += core_overlaps(&machine->cores[i], cpus);
    return cores;
}

void task_fix_count(const berth_machine *machine, struct task *task, const struct task_alloc *alloc)
{
    if (task->unit == COUNT_LISTED || (task->unit != COUNT_UNSTATED && range_is_exact(&task->count)))
        return;
    if (task->unit == COUNT_UNSTATED)
        task->unit = COUNT_CORES;
    task->count = range_exactly(
        MAX(task->unit == COUNT_CPUS ? idset_count(&alloc->cpus) : cores_of(machine, &alloc->cpus), 1));
}

static int count_matching(const berth_machine *machine, const struct device_req *req,
                          const struct task_alloc *alloc)
{
    int count = 0;

    for (int i = 0; i < alloc->device_count; i++) {
        int device = granted_device_find(machine, &alloc->devices[i]);

        count += device != NONE && device_req_matches(req, &machine->devices[device]);
    }
    return count;
}

/* A request for more than the task has becomes two: for those that it has, and for the rest. */
static void pin_devices(const berth_machine *machine, struct task *task, const struct task_alloc *alloc,
                        struct arena *arena)
{
    struct strings *keys = arena_new(arena, struct strings);
    struct device_req *reqs = arena_array(arena, struct device_req, 2 * task->device_req_count);
    int count = task->device_req_count;

    if (!keys || !reqs)
        return;
    for (int i = 0; i < alloc->device_count; i++)
        strings_add(arena, keys, alloc->devices[i].pci ? alloc->devices[i].pci : alloc->devices[i].name);
    for (int i = 0; i < task->device_req_count; i++) {
        struct device_req *req = &reqs[i];
        int had = count_matching(machine, &task->device_reqs[i], alloc);

        *req = task->device_reqs[i];
        if (req->near || !had || (had < req->count && count == MAX_DEVICE_REQS))
            continue;
        req->pinned = keys;
        if (had >= req->count)
            continue;
        reqs[count] = *req;
        reqs[count].count -= had;
        reqs[count++].avoids_pinned = true;
        req->count = had;
    }
    task->device_reqs = reqs;
    task->device_req_count = count;
}

void relations_excuse(const berth_job *job, const struct placement *own, const berth_request *changes)
{
    for (int i = 0; i < job->spec.relation_count; i++) {
        struct relation *relation = &job->spec.relations[i];
        bool is_new = changes && berth_request_has(changes, relation->apart ? "apart" : "with");

        if (relation->anchor == own || (!relation->anchor && !is_new))
            *relation =
                (struct relation){relation->grant, relation->level, relation->apart, ANCHOR_IGNORED, NULL};
    }
}

void resident_init(struct resident *resident, const struct placement *placement, const berth_job *job,
                   const berth_request *changes, struct arena *arena)
{
    static const char *const sizes[] = {
        "cores", "cpus", "slots", "cpu-list", "sockets", "numa-nodes", "range", "cores-per-socket", NULL};
    struct task *tasks = arena_array(arena, struct task, job->spec.total);
    int count = 0;

    *resident = (struct resident){placement, job->spec, job->spec.relation_count > 0, &job->spec};
    for (int i = 0; tasks && i < job->spec.task_count; i++) {
        for (int copy = 0; copy < job->spec.tasks[i].copies; copy++, count++) {
            struct task *task = &tasks[count];

            *task = job->spec.tasks[i];
            task->copies = 1;
            if (count >= placement->task_count)
                continue;
            if (!changes_any(changes, sizes))
                task_fix_count(placement->machine, task, &placement->tasks[count]);
            if (!changes || !berth_request_has(changes, "mem"))
                task->mem = task_alloc_bytes(&placement->tasks[count], NONE, 0);
            task->mem_stated |= task->mem > 0;
            if (task->device_req_count)
                pin_devices(placement->machine, task, &placement->tasks[count], arena);
        }
    }
    resident->spec.tasks = tasks;
    resident->spec.task_count = count;
}

void resident_keep(struct resident *resident, const struct idset *cpus, struct arena *arena)
{
    for (int i = 0; i < MIN(resident->spec.task_count, resident->placement->task_count); i++) {
        struct task *task = &resident->spec.tasks[i];
        struct idset kept = resident->placement->tasks[i].cpus;

        idset_intersect(&kept, cpus);
        if (task->kept)
            idset_unite(&kept, task->kept);
        if (!idset_is_empty(&kept))
            task->kept = arena_copy(arena, &kept, 1, sizeof kept);
    }
}

/* One of the resident's CPUs in each L3, node or socket where the other grant has some. */
static struct idset cpus_beside(const struct placement *own, const struct placement *other,
                                enum domain_level level)
{
    const berth_machine *machine = own->machine;
    const struct idset mine = placement_cpus(own);
    const struct idset theirs = placement_cpus(other);
    struct idset domains = domains_of(machine, level, &theirs);
    struct idset cpus = {0};

    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++) {
        int domain = core_domain(machine, core, level);

        for (int i = 0; i < core->cpu_count && domain != NONE && idset_has(&domains, domain); i++) {
            if (idset_has(&mine, core->cpus[i])) {
                idset_add(&cpus, core->cpus[i]);
                idset_remove(&domains, domain);
            }
        }
    }
    return cpus;
}

static void add_relation(struct job_spec *spec, struct relation relation, struct arena *arena)
{
    struct relation *relations = arena_array(arena, struct relation, spec->relation_count + 1);

    if (!relations)
        return;
    for (int i = 0; i < spec->relation_count; i++)
        relations[i] = spec->relations[i];
    relations[spec->relation_count++] = relation;
    spec->relations = relations;
}

void resident_respect(struct resident *resident, const char *name, const char *other,
                      const struct placement *placement, const struct job_spec *spec, struct arena *arena)
{
    for (int i = 0; i < spec->relation_count; i++) {
        const struct relation *relation = &spec->relations[i];

        if (strcmp(relation->grant, name) != 0 ||
            strcmp(placement->machine->name, resident->placement->machine->name) != 0)
            continue;
        resident->is_related = true;
        if (relation->apart) {
            add_relation(&resident->spec,
                         (struct relation){other, relation->level, true, ANCHOR_FOUND, placement}, arena);
            continue;
        }
        const struct idset cpus = cpus_beside(resident->placement, placement, relation->level);
        resident_keep(resident, &cpus, arena);
    }
}

bool resident_changes_devices(const struct resident *resident)
{
    for (int i = 0; i < MIN(resident->spec.task_count, resident->placement->task_count); i++) {
        const struct task *task = &resident->spec.tasks[i];
        int count = 0;

        for (int j = 0; j < task->device_req_count; j++) {
            const struct device_req *req = &task->device_reqs[j];

            if (!req->near && (!req->pinned || req->avoids_pinned))
                return true;
            count += req->near ? 0 : req->count;
        }
        if (count != resident->placement->tasks[i].device_count)
            return true;
    }
    return false;
}

void resident_unpin_devices(struct resident *resident)
{
    for (struct task *task = resident->spec.tasks; task < resident->spec.tasks + resident->spec.task_count;
         task++) {
        for (; task->device_req_count && task->device_reqs[task->device_req_count - 1].avoids_pinned;) {
            const struct device_req *rest = &task->device_reqs[--task->device_req_count];

            for (int i = 0; i < task->device_req_count; i++)
                if (task->device_reqs[i].selector == rest->selector)
                    task->device_reqs[i].count += rest->count;
        }
        for (int i = 0; i < task->device_req_count; i++)
            task->device_reqs[i].pinned = NULL;
    }
}

bool resident_usage(const struct resident *resident, const struct host_usage *others,
                    struct host_usage *usage, struct arena *arena)
{
    const berth_machine *machine = others->machine;
    CLEANUP(berth_mask_freep) berth_mask *mask = berth_mask_new(machine);
    struct host_usage own;
    struct idset blocked;

    if (!mask || !usage_init(&own, machine, NULL, arena) || !usage_init(usage, machine, NULL, arena))
        return false;
    usage_book(&own, resident->placement);
    usage_blocked_cpus(others, &blocked);
    /* Reserved CPUs must not count as held, or nothing beside them could be had exclusively. */
    idset_subtract(&blocked, &machine->reserved_cpus);
    idset_subtract(&blocked, &own.held_cpus);
    idset_subtract(&mask->cpus, &blocked);
    for (int device = 0; device < machine->device_count; device++)
        mask->devices[device] = own.held_devices[device] || usage_device_is_free(others, device);
    for (int node = 0; node < machine->node_count; node++)
        for (int pool = 0; pool < machine->pool_count && !own.nodes[node].exclusive_holders; pool++)
            mask->pages[node][pool] = MAX(usage_free_pages(others, node, pool), own.nodes[node].booked[pool]);
    usage_restrict(usage, mask);
    usage->grants = own.host_holders ? 0 : MAX(usage->grants, others->grants);
    return true;
}

berth_status resident_may_take(const struct resident *resident, const struct host_usage *others,
                               const struct placement *placement, bool *may, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct host_usage usage;

    if (!resident_usage(resident, others, &usage, &arena))
        return fail_memory(error);
    berth_status status = placement_verify(placement, &resident->spec, &usage, NULL);
    *may = status == BERTH_OK;
    return status == BERTH_NO_MEMORY ? fail_memory(error) : BERTH_OK;
}

static int64_t bytes_on(const struct placement *placement, int node_id, int64_t page_size)
{
    int64_t bytes = 0;

    for (int i = 0; i < placement->task_count; i++)
        bytes += task_alloc_bytes(&placement->tasks[i], node_id, page_size);
    return bytes;
}

int64_t bytes_moved(const struct placement *from, const struct placement *to)
{
    const berth_machine *machine = from->machine;
    int64_t bytes = 0;

    for (int pool = 0; pool < machine->pool_count; pool++) {
        int64_t page_size = machine_huge_page_size(machine, pool);

        for (const struct node *node = machine->nodes; node < machine->nodes + machine->node_count; node++)
            bytes += MAX(bytes_on(from, node->id, page_size) - bytes_on(to, node->id, page_size), 0);
    }
    return bytes;
}
