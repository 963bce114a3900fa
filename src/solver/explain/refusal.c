/* Writes the reason for a refusal: the simplest rule that fails, with the numbers for each node. */
#include <limits.h>
#include <string.h>

#include "solver/cluster/host.h"
#include "solver/decide.h"
#include "solver/explain/explain.h"
#include "solver/explain/shortage.h"
#include "solver/relation.h"
#include "solver/search/homes.h"
#include "solver/search/multi_task.h"

static bool explain_listed(struct reason_ctx *ctx)
{
    const struct host_usage *usage = ctx->inventory->usage;
    const berth_machine *machine = usage->machine;
    struct idset absent;
    struct idset barred = machine->cpus;

    idset_fill(&absent);
    idset_subtract(&absent, &machine->cpus);
    idset_subtract(&barred, &machine->allowed_cpus);
    const struct {
        const struct idset *cpus;
        const char *state;
    } faults[] = {
        {&absent, "offline or not on this host"}, {&barred, "outside the cpuset that berth was started in"},
        {&machine->reserved_cpus, "reserved"},    {&usage->held_cpus, "held by other jobs"},
        {&usage->drains->cpus, "drained"},
    };
    for (size_t i = 0; i < LENGTH(faults); i++) {
        struct idset cpus = *ctx->sized.task->cpu_list;

        idset_intersect(&cpus, faults[i].cpus);
        if (!idset_is_empty(&cpus)) {
            strbuf_printf(ctx->text, "%s %s %s", idset_named("CPU", &cpus).text,
                          idset_count(&cpus) == 1 ? "is" : "are", faults[i].state);
            ctx->resource = "cpu";
            return true;
        }
    }
    return false;
}

/* For a request that some GPU would meet but for its memory. */
static bool explain_gpu_memory(struct reason_ctx *ctx, struct device_req req)
{
    const berth_machine *machine = ctx->inventory->machine;
    int64_t asked = req.least_memory;
    int64_t most = NONE;

    req.least_memory = 0;
    for (int i = 0; i < machine->device_count; i++)
        if (device_req_matches(&req, &machine->devices[i]))
            most = MAX(most, machine->devices[i].memory);
    if (most == NONE)
        return false;
    strbuf_printf(ctx->text, "gpu-mem asks for %s, and ", size_rounded(asked).text);
    if (most)
        strbuf_printf(ctx->text, "the largest %s has %s", req.selector, size_rounded(most).text);
    else
        strbuf_printf(ctx->text, "the memory of no %s is known", req.selector);
    ctx->resource = req.selector;
    return true;
}

static bool explain_absent_device(struct reason_ctx *ctx)
{
    const berth_machine *machine = ctx->inventory->machine;

    for (int i = 0; i < ctx->sized.task->device_req_count; i++) {
        const struct device_req *req = &ctx->sized.task->device_reqs[i];
        bool present = false;

        for (int device_class = 0; device_class < ctx->inventory->device_class_count; device_class++)
            present |= device_req_matches(req, device_class_first(ctx->inventory, device_class));
        if (present)
            continue;
        if (req->least_memory && explain_gpu_memory(ctx, *req))
            return true;
        strbuf_printf(ctx->text, "%s has no %s", machine->name,
                      req->kind == NONE ? "device" : machine->kinds.item[req->kind]);
        if (req->name)
            strbuf_printf(ctx->text, " called \"%s\"; %s", req->name,
                          machine_device_advice(machine, req->name).text);
        ctx->resource = req->near ? "near" : req->selector;
        return true;
    }
    return false;
}

/* Rules that fail before any amount is counted. */
static bool explain_precondition(struct reason_ctx *ctx, bool shape_divides)
{
    const struct host_usage *usage = ctx->inventory->usage;
    const berth_machine *machine = usage->machine;
    const struct task *task = ctx->sized.task;
    size_t start = ctx->text->length;

    ctx->resource = "cpu";
    if (usage->host_holders)
        strbuf_printf(ctx->text, "another job holds all of %s", machine->name);
    else if (task->exclusive == EXCLUSIVE_HOST && usage->grants)
        strbuf_printf(ctx->text, "exclusive=host needs an idle host, and %s has %d other grant%s",
                      machine->name, usage->grants, plural(usage->grants));
    else if (!shape_divides)
        strbuf_add(ctx->text, "the cores cannot be split evenly in the shape asked for");
    else if (task_has_policy(task, POLICY_SINGLE_L3) && !machine->l3_count)
        strbuf_printf(ctx->text, "single-l3 needs an L3 cache, and %s has none", machine->name);
    else if (task->exclusive == EXCLUSIVE_L3 && !machine->l3_count)
        strbuf_printf(ctx->text, "exclusive=l3 needs an L3 cache, and %s has none", machine->name);
    else if (task_has_policy(task, POLICY_SINGLE_GROUP) && !machine->groups.count)
        strbuf_add(ctx->text, "single-group needs a group of nodes, and the site's config defines none");
    return ctx->text->length > start || (task->cpu_list && explain_listed(ctx)) || explain_absent_device(ctx);
}

static void add_nodes_without_memory(const struct reason_ctx *ctx)
{
    const berth_machine *machine = ctx->inventory->machine;
    struct idset nodes = {0};

    for (int node = 0; node < machine->node_count; node++)
        if (machine->nodes[node].core_count && !machine->nodes[node].has_memory)
            idset_add(&nodes, machine->nodes[node].id);
    if (policy_is_hard(ctx->sized.task->memory_policy) && !idset_is_empty(&nodes))
        strbuf_printf(ctx->text, "; there is no memory on %s", idset_named("node", &nodes).text);
}

static void explain_rules_together(struct reason_ctx *ctx)
{
    const struct task *task = ctx->sized.task;
    size_t start;

    strbuf_add(ctx->text, "there is enough in all, but no set of nodes meets ");
    start = ctx->text->length;
    add_hard_policies(ctx, NONE);
    if (task->sockets || task->cores_per_socket || task->numa_nodes) {
        strbuf_separate(ctx->text, start, " and ");
        strbuf_add(ctx->text, "the shape");
    }
    if (ctx->inventory->machine->config->isolate_memory && ctx->sized.mem_req_count) {
        strbuf_separate(ctx->text, start, " and ");
        strbuf_add(ctx->text, "the site's isolate-memory, under which memory may span only unused nodes");
    }
    if (ctx->text->length == start)
        strbuf_add(ctx->text, "all that is asked for together");
    if (task->cpu_policy == POLICY_RESTRICTED)
        strbuf_printf(ctx->text, " (cpu=restricted allows %d nodes)",
                      restricted_width(ctx->inventory, &ctx->sized));
    if (ctx->sized.mem_req_count &&
        (policy_is_on_home(task->memory_policy) || policy_is_on_home(task->huge_policy)))
        strbuf_add(ctx->text, ", each giving memory in proportion to its CPUs");
    strbuf_add(ctx->text, ": ");
    add_node_amounts(ctx);
    add_nodes_without_memory(ctx);
}

static void explain_task(struct reason_ctx *ctx, int task_index)
{
    bool shape_divides = sized_task_smallest(ctx->inventory, task_index, &ctx->sized);

    if (explain_precondition(ctx, shape_divides) || explain_totals(ctx) || explain_shape(ctx) ||
        explain_levels(ctx))
        return;
    ctx->resource = NULL;
    explain_rules_together(ctx);
}

/* The first task that does not fit even alone, or NONE. */
static int find_unfitting_task(struct inventory *inventory)
{
    for (int i = 0; i < inventory->spec->task_count; i++) {
        struct single_task_result found;

        if (!single_task_search(inventory, (struct single_task_query){i, ANY_PLACEMENT, INT_MAX, 0, false},
                                &found) &&
            !inventory->budget->exhausted)
            return i;
    }
    return NONE;
}

static void explain_job(struct reason_ctx *ctx)
{
    const struct job_spec *spec = ctx->inventory->spec;
    int unfitting = spec->total == 1 ? 0 : find_unfitting_task(ctx->inventory);
    int rank = 0;

    for (int i = 0; i < unfitting; i++)
        rank += spec->tasks[i].copies;
    if (unfitting != NONE) {
        if (spec->total > 1)
            strbuf_printf(ctx->text, spec->task_count > 1 ? "task %d: " : "each task: ", rank);
        explain_task(ctx, unfitting);
        return;
    }
    int room = spec->task_count == 1 ? copies_that_could_fit(ctx->inventory, 0) : INT_MAX;
    if (room < spec->total && !ctx->inventory->budget->exhausted)
        strbuf_printf(ctx->text, "%d tasks are asked for, and there is room for at most %d: ", spec->total,
                      room);
    else
        strbuf_printf(ctx->text, "each of the %d tasks fits alone, but not all together: ", spec->total);
    ctx->resource = "tasks";
    sized_task_smallest(ctx->inventory, 0, &ctx->sized);
    add_node_amounts(ctx);
}

/* Opens the reason with the CPUs that the job may use. Returns whether that says all, since there are none.
 */
static bool explain_confinement(struct reason_ctx *ctx)
{
    const berth_machine *machine = ctx->inventory->machine;
    const struct idset allowed = spec_allowed_cpus(machine, ctx->inventory->spec);

    if (idset_equal(&allowed, &machine->cpus))
        return false;
    ctx->resource = "cpu";
    strbuf_add_relations(ctx->text, ctx->inventory->spec);
    if (idset_is_empty(&allowed))
        strbuf_printf(ctx->text, " leaves no CPU of %s", machine->name);
    else
        strbuf_printf(ctx->text, " leaves only %s; counting those, ", idset_named("CPU", &allowed).text);
    return idset_is_empty(&allowed);
}

static void add_unusable_gpus(const struct reason_ctx *ctx)
{
    const berth_machine *machine = ctx->inventory->machine;
    const struct task *task = ctx->sized.task;
    int split = 0;
    int small = 0;

    for (const struct device *gpu = machine->devices; gpu < machine->devices + machine->device_count; gpu++) {
        if (gpu->has_mig)
            strbuf_printf(ctx->text, "%s%s",
                          split++ ? ", " : "; split by MIG, and so granted to no job: ", gpu->name);
        small += gpu->kind == KIND_GPU && gpu->memory < task->gpu_mem;
    }
    if (small && small < machine->gpu_count)
        strbuf_printf(ctx->text, "; gpu-mem leaves out %d GPU%s", small, plural(small));
}

/* Adds what lowers the numbers and the user may not know of: whole cores, drains, reserves and the cpuset. */
static void add_circumstances(const struct reason_ctx *ctx)
{
    const struct host_usage *usage = ctx->inventory->usage;
    const berth_machine *machine = usage->machine;
    bool about_cpus = !ctx->resource || word_is(ctx->resource, "cpu") || word_is(ctx->resource, "tasks");

    if (about_cpus && ctx->sized.units != ctx->sized.count)
        strbuf_printf(ctx->text, "; the %d CPUs asked for take %d whole core%s", ctx->sized.count,
                      ctx->sized.units, plural(ctx->sized.units));
    if (ctx->sized.task && task_wants_gpus(ctx->sized.task))
        add_unusable_gpus(ctx);
    if (drains_matter(usage->drains, machine)) {
        strbuf_add(ctx->text, "; drained: ");
        strbuf_add_drains(ctx->text, usage->drains, machine);
    }
    if (about_cpus && !ctx->now && !idset_is_empty(&machine->reserved_cpus))
        strbuf_printf(ctx->text, "; reserved: %s", idset_named("CPU", &machine->reserved_cpus).text);
    if (about_cpus && !idset_equal(&machine->allowed_cpus, &machine->cpus))
        strbuf_printf(ctx->text, "; the cpuset allows only %s",
                      idset_named("CPU", &machine->allowed_cpus).text);
}

berth_status explain_refusal(const struct host_usage *usage, const struct job_spec *spec, bool now,
                             struct refusal *refusal, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(strbuf_free) struct strbuf reason = {0};
    struct budget budget = {.steps_left = SEARCH_STEPS / 10};
    struct inventory inventory;
    struct reason_ctx ctx = {.inventory = &inventory, .text = &reason, .now = now, .resource = "host"};

    if (job_suits_host(usage->machine, spec, &reason) &&
        inventory_init(&inventory, usage, spec, &arena, &budget) && !explain_confinement(&ctx)) {
        explain_job(&ctx);
        add_circumstances(&ctx);
    }
    refusal->reason = arena_string(&refusal->arena, strbuf_string(&reason));
    refusal->resource = arena_string(&refusal->arena, ctx.resource);
    return arena.failed || reason.failed || refusal->arena.failed ? fail_memory(error) : BERTH_OK;
}
