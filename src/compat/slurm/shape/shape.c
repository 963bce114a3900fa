/*
 * Finds the shape to ask Slurm for: so many cores on each of so many sockets.
 *
 * Slurm picks the cores, and berth then has to place the job on them. A shape suffices for a host if the job
 * fits on the cores that Slurm might pick. Trying every pick would take too long, so two extremes are tried:
 * adjacent cores, and cores scattered evenly, which touch the most nodes and caches. Slurm does not count
 * pages by node, so each picked core brings only its equal share of its node's pages.
 *
 * Each model of host gets the smallest shape that suffices for it. Of those shapes, the one that suffices for
 * the most cores of the cluster is chosen.
 *
 * The invariant: for every host that is left in `hosts`, either the shape is the whole host and the job fits
 * there, or the solver has placed the job on both extreme picks.
 */
#include "compat/slurm/shape/shape.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "compat/slurm/numbering.h"
#include "solver/decide.h"
#include "solver/place.h"

/* Hosts that differ only by name. */
struct host_model {
    const berth_machine *machine;
    struct slurm_view view;
    struct job_spec spec;
    const struct task_alloc *plan; /* the job's placement on the idle host; NULL if it does not fit there */
    int *devices;                  /* the indexes of the plan's devices */
    int *sockets;                  /* in the order that order_sockets() assumes Slurm picks them */
    int64_t total_cores;           /* the cores of all such hosts */
    struct slurm_shape own_shape;
};

struct shape_search {
    struct shape_query *shaping;
    struct arena arena;
    struct host_model **models; /* by host class; NULL at other indexes */
};

/* ---- Whether a shape suffices ---- */

/*
 * Whether item `index` is among `count` items that are spaced evenly over `total`.
 *
 * As the index runs through all items, index * count advances in strides of `count` and passes exactly
 * `count` multiples of `total`. An item is taken if its stride has just reached one, so that the remainder is
 * less than a stride. For 3 of 8, the remainders are 0 3 6 1 4 7 2 5, which takes items 0, 3 and 6.
 */
static bool is_evenly_spaced(int64_t index, int count, int total)
{
    return index * count % total < count;
}

/* Adds `count` cores of a socket, or of the host if that is NONE, to `picked`. False if there are too few. */
static bool pick_cores(const struct host_model *model, int socket, int count, bool scattered,
                       struct idset *picked)
{
    const berth_machine *machine = model->machine;
    struct idset free = {0};
    int64_t seen = 0;

    for (int i = 0; i < machine->core_count; i++)
        if (core_is_grantable(machine, &machine->cores[i]) &&
            (socket == NONE || slurm_socket_of(&model->view, &machine->cores[i]) == socket))
            idset_add(&free, i);
    int total = idset_count(&free);
    if (total < count)
        return false;
    idset_foreach (core, &free) {
        if (scattered ? is_evenly_spaced(seen, count, total) : seen < count)
            idset_add(picked, core);
        seen++;
    }
    return true;
}

/*
 * The cores that Slurm might pick for a shape: adjacent or scattered. A scattered pick also scatters the
 * sockets, unless devices steer Slurm's choice or one of those sockets is too small.
 */
static bool pick_shape(const struct host_model *model, const struct slurm_shape *shape, bool scattered,
                       bool steered, struct idset *picked)
{
    int sockets = model->view.sockets;
    int found = 0;

    if (!shape->sockets)
        return pick_cores(model, NONE, shape->cores, scattered, picked);
    if (scattered && !steered && shape->sockets > 1) {
        for (int i = 0; i < sockets; i++)
            if (is_evenly_spaced(i, shape->sockets, sockets))
                found += pick_cores(model, i, shape->cores, true, picked);
        if (found == shape->sockets)
            return true;
        *picked = (struct idset){0};
        found = 0;
    }
    for (int i = 0; i < sockets && found < shape->sockets; i++)
        found += pick_cores(model, model->sockets[i], shape->cores, scattered, picked);
    return found == shape->sockets;
}

/*
 * A mask of the picked cores and their share of each node's huge pages. Ordinary memory is limited in the
 * same way only under a hard policy. NULL on failure.
 */
static berth_mask *mask_of_cores(const struct host_model *model, const struct idset *picked)
{
    const berth_machine *machine = model->machine;
    int first_pool = job_has_hard_memory(&model->spec) ? ORDINARY : ORDINARY + 1;
    berth_mask *mask = berth_mask_new(machine);

    if (!mask)
        return NULL;
    mask->cpus = (struct idset){0};
    idset_foreach (core, picked)
        core_add_cpus(&machine->cores[core], &mask->cpus);
    mask_limit_to_share(mask, first_pool);
    return mask;
}

/* A failure shows in the search's arena. */
static bool fits_on_cores(struct shape_search *search, const struct host_model *model,
                          const struct idset *picked)
{
    CLEANUP(berth_mask_freep) berth_mask *mask = mask_of_cores(model, picked);
    CLEANUP(arena_free) struct arena arena = {0};
    struct search_result result = {0};
    struct host_usage usage;

    if (!mask || !usage_init(&usage, model->machine, NULL, &arena)) {
        search->arena.failed = true;
        return false;
    }
    usage_restrict(&usage, mask);
    search->arena.failed |=
        decide_if_fits(&usage, &model->spec, SEARCH_STEPS / 100, &result, NULL) != BERTH_OK;
    return result.found;
}

static bool fits_on_pick(struct shape_search *search, const struct host_model *model,
                         const struct slurm_shape *shape, bool scattered)
{
    struct idset picked = {0};

    return pick_shape(model, shape, scattered, search->shaping->steered, &picked) &&
           fits_on_cores(search, model, &picked);
}

int slurm_shape_cpus_per_task(const struct slurm_shape *shape)
{
    int threads = MAX(shape->threads, 1);
    int cpus = (shape->cores - 1) * threads / shape->tasks + 1;

    /* Slurm refuses devices to tasks that have more than a core and share another. */
    return shape->with_devices && cpus > threads ? (int)divide_up(cpus, threads) * threads : cpus;
}

/* Whether Slurm can be asked for the shape on this model, and the job fits on both extreme picks. */
static bool suffices(struct shape_search *search, const struct host_model *model,
                     const struct slurm_shape *shape)
{
    if (!model->plan)
        return false;
    if (shape->whole_host)
        return true;
    /*
     * Slurm is asked for cores through identical tasks, because not every release heeds --mincpus. So the
     * tasks' CPUs must fit in the shape's cores.
     */
    if ((shape->threads && shape->threads != model->view.threads) ||
        shape->tasks * slurm_shape_cpus_per_task(shape) > shape->cores * MAX(shape->threads, 1))
        return false;
    return fits_on_pick(search, model, shape, false) && fits_on_pick(search, model, shape, true);
}

/* ---- Each model's own shape ---- */

/*
 * The pages that each core of this core's node stands for, in units of 1/1024 page. Only the largest page
 * size that the job takes counts.
 */
static int64_t pages_per_core(const struct host_model *model, const struct core *core)
{
    const struct task_alloc *plan = model->plan;
    const struct node *node = &model->machine->nodes[core->node];
    int64_t page_size = plan->mem_count ? plan->mem[plan->mem_count - 1].page_size : 0;

    return node->capacity[machine_find_pool(model->machine, page_size)] * KIB / node->core_count;
}

struct socket_key {
    bool in_plan; /* set only where devices steer Slurm */
    int64_t pages_per_core;
};

static int by_socket_key(const void *one, const void *other, void *context)
{
    const struct socket_key *keys = context;
    int left = *(const int *)one;
    int right = *(const int *)other;
    int order = compare(keys[right].in_plan, keys[left].in_plan);

    if (!order && !keys[left].in_plan)
        order = compare(keys[left].pages_per_core, keys[right].pages_per_core);
    return order ? order : compare(left, right);
}

/*
 * Assumes the worst of Slurm: that it picks the sockets with the fewest pages for each core. But where
 * devices steer Slurm, the sockets of the plan come first.
 */
static void order_sockets(struct shape_search *search, struct host_model *model)
{
    const berth_machine *machine = model->machine;
    int count = model->view.sockets;
    struct socket_key *keys = arena_array(&search->arena, struct socket_key, count);

    model->sockets = arena_array(&search->arena, int, count);
    if (search->arena.failed)
        return;
    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++) {
        int socket = slurm_socket_of(&model->view, core);

        if (socket == NONE)
            continue;
        keys[socket].in_plan |= search->shaping->steered && core_overlaps(core, &model->plan->cpus);
        keys[socket].pages_per_core = pages_per_core(model, core);
    }
    for (int socket = 0; socket < count; socket++)
        model->sockets[socket] = socket;
    qsort_r(model->sockets, (size_t)count, sizeof *model->sockets, by_socket_key, keys);
}

/*
 * Raises `shape->cores` to the least number, up to `max_cores`, that suffices. If none does with the job's
 * own number of tasks, tries again with one task for each CPU.
 */
static bool find_cores(struct shape_search *search, const struct host_model *model, int max_cores,
                       struct slurm_shape *shape)
{
    int min_cores = shape->cores;

    shape->tasks = (int)divide_up(search->shaping->ranks, MAX(shape->sockets, 1));
    for (; shape->cores <= max_cores; shape->cores++)
        if (suffices(search, model, shape))
            return true;
    for (shape->cores = min_cores; shape->cores <= max_cores && !search->shaping->keeps_tasks;
         shape->cores++) {
        shape->tasks = shape->cores * MAX(shape->threads, 1);
        if (suffices(search, model, shape))
            return true;
    }
    return false;
}

/* Slurm gives a job some cores beside each of its GPUs, so the shape needs at least this many sockets. */
static int sockets_with_gpus(const struct host_model *model)
{
    const berth_machine *machine = model->machine;
    struct idset sockets = {0};

    for (int i = 0; i < model->plan->device_count; i++) {
        int device = model->devices[i];
        const struct locality *locality = machine_locality(machine, device);
        int core = 0;

        while (core < machine->core_count && !locality->local[machine->cores[core].node])
            core++;
        if (machine->devices[device].kind == KIND_GPU && core < machine->core_count &&
            machine->cores[core].usable)
            idset_add(&sockets, slurm_socket_of(&model->view, &machine->cores[core]));
    }
    return idset_count(&sockets);
}

/*
 * The smallest shape that suffices for one model: on any sockets if the job allows that, otherwise on the
 * fewest sockets, and as a last resort the whole host.
 */
static struct slurm_shape find_own_shape(struct shape_search *search, const struct host_model *model)
{
    const berth_machine *machine = model->machine;
    const struct slurm_shape whole = {.whole_host = true, .tasks = search->shaping->ranks};
    struct slurm_shape shape = {.threads = search->shaping->in_cpus ? model->view.threads : 0,
                                .with_devices = model->plan->device_count > 0};
    int least = (int)divide_up(search->shaping->ranks, MAX(shape.threads, 1));
    int cores = 0;

    if (job_needs_whole_host(&model->spec))
        return whole;
    for (int i = 0; i < machine->core_count; i++)
        cores += core_overlaps(&machine->cores[i], &model->plan->cpus);
    shape.cores = cores = MAX(cores, least);
    if (!job_needs_sockets(&model->spec) && find_cores(search, model, cores, &shape))
        return shape;
    for (shape.sockets = MAX(sockets_with_gpus(model), 1); shape.sockets <= model->view.sockets;
         shape.sockets++) {
        shape.cores = (int)divide_up(cores, shape.sockets);
        if (find_cores(search, model, model->view.cores, &shape))
            return shape;
    }
    return whole;
}

static berth_status check_gpus(const berth_machine *machine, const struct task *task, berth_error *error)
{
    for (const struct device_req *req = task->device_reqs; req < task->device_reqs + task->device_req_count;
         req++)
        if (req->kind == KIND_GPU && req->name && !req->near &&
            machine_find_called(machine, req->name) != NONE)
            return fail(error, BERTH_INVALID,
                        "%s: Slurm chooses a job's GPUs; ask for a number of them, or of a model",
                        req->selector);
    return BERTH_OK;
}

static berth_status plan_when_idle(struct shape_search *search, struct host_model *model,
                                   const struct host_usage *idle, berth_error *error)
{
    struct arena *arena = &search->arena;
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    berth_status status = spec_compile(search->shaping->request, model->machine, arena, &model->spec, error);

    /* This model may lack a kind of device that others have. */
    if (status != BERTH_OK)
        return status == BERTH_INVALID ? BERTH_OK : status;
    for (int i = 0; i < model->spec.task_count; i++) {
        TRY(check_gpus(model->machine, &model->spec.tasks[i], error));
        model->spec.tasks[i].least = true;
        search->shaping->steered |= task_needs_local_devices(&model->spec.tasks[i], false);
    }
    TRY(place_spec(idle, &model->spec, &answer, error));
    const struct task_alloc *total =
        answer->status == BERTH_OK ? placement_total(&answer->grant.placement, arena) : NULL;
    struct task_alloc *plan = total ? arena_copy(arena, total, 1, sizeof *total) : NULL;
    if (plan)
        plan->mem = arena_copy(arena, plan->mem, (size_t)plan->mem_count, sizeof *plan->mem);
    model->devices = arena_array(arena, int, plan ? plan->device_count : 0);
    for (int i = 0; plan && model->devices && i < plan->device_count; i++)
        model->devices[i] = granted_device_find(model->machine, &plan->devices[i]);
    model->plan = plan;
    return arena->failed ? fail_memory(error) : BERTH_OK;
}

static berth_status add_host(struct shape_search *search, int host, berth_error *error)
{
    const struct host_usage *idle = &search->shaping->state->hosts[host];
    struct host_model *model = search->models[idle->machine->host_class];

    if (!model) {
        model = arena_new(&search->arena, struct host_model);
        if (!model)
            return fail_memory(error);
        search->models[idle->machine->host_class] = model;
        model->machine = idle->machine;
        slurm_view_of(model->machine, &model->view);
        TRY(plan_when_idle(search, model, idle, error));
        if (model->plan)
            order_sockets(search, model);
        if (model->plan && !search->arena.failed)
            model->own_shape = find_own_shape(search, model);
    }
    model->total_cores += model->machine->core_count;
    search->shaping->fitting += model->plan != NULL;
    return search->arena.failed ? fail_memory(error) : BERTH_OK;
}

/* ---- The choice among them ---- */

/* The cores of all the hosts for which the shape suffices. */
static int64_t cores_served(struct shape_search *search, const struct slurm_shape *shape)
{
    int64_t cores = 0;

    /* A whole host suffices everywhere. It counts as 0, so that it stays the last resort. */
    for (int i = 0; i < search->shaping->state->count && !shape->whole_host; i++)
        if (search->models[i] && suffices(search, search->models[i], shape))
            cores += search->models[i]->total_cores;
    return cores;
}

/*
 * Takes the shape that serves the most cores, and of those the smallest. Drops the hosts that it does not
 * serve.
 */
static void choose(struct shape_search *search)
{
    struct shape_query *shaping = search->shaping;
    int64_t best = NONE;

    for (int i = 0; i < shaping->state->count; i++) {
        const struct host_model *model = search->models[i];
        int64_t served = model && model->plan ? cores_served(search, &model->own_shape) : NONE;

        if (served > best || (served > 0 && served == best &&
                              slurm_shape_cores(&model->own_shape) < slurm_shape_cores(&shaping->shape))) {
            best = served;
            shaping->shape = model->own_shape;
            shaping->shape.mem = task_alloc_bytes(model->plan, NONE, 0);
        }
    }
    for (int i = 0; i < shaping->state->count; i++)
        if (search->models[i] && !suffices(search, search->models[i], &shaping->shape))
            search->models[i] = NULL;
    for (int i = 0; i < shaping->state->count; i++) {
        shaping->hosts[i] &= search->models[shaping->state->hosts[i].machine->host_class] != NULL;
        shaping->served += shaping->hosts[i];
    }
}

static void shape_search_free(struct shape_search *search)
{
    arena_free(&search->arena);
}

berth_status slurm_shape_find(struct shape_query *shaping, berth_error *error)
{
    CLEANUP(shape_search_free) struct shape_search search = {.shaping = shaping};

    search.models = arena_array(&search.arena, struct host_model *, shaping->state->count);
    if (!search.models)
        return fail_memory(error);
    for (int i = 0; i < shaping->state->count; i++)
        if (shaping->hosts[i])
            TRY(add_host(&search, i, error));
    choose(&search);
    return search.arena.failed ? fail_memory(error) : BERTH_OK;
}
