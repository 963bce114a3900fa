/* Words the reason for a refusal: the plainest rule that fails, with the numbers node by node. */
#include <limits.h>
#include <string.h>

#include "solver/cluster/host.h"
#include "solver/decide.h"
#include "solver/explain/explain.h"
#include "solver/explain/shortage.h"
#include "solver/search/homes.h"
#include "solver/search/team.h"

static bool explain_listed(struct inquiry *inquiry)
{
    const struct host_usage *usage = inquiry->stock->usage;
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
        struct idset cpus = *inquiry->goal.task->cpu_list;

        idset_intersect(&cpus, faults[i].cpus);
        if (!idset_is_empty(&cpus)) {
            strbuf_printf(inquiry->text, "%s %s %s", idset_named("CPU", &cpus).text,
                          idset_count(&cpus) == 1 ? "is" : "are", faults[i].state);
            inquiry->resource = "cpu";
            return true;
        }
    }
    return false;
}

static bool explain_absent_device(struct inquiry *inquiry)
{
    const berth_machine *machine = inquiry->stock->machine;

    for (int i = 0; i < inquiry->goal.task->device_req_count; i++) {
        const struct device_req *req = &inquiry->goal.task->device_reqs[i];
        bool present = false;

        for (int lot = 0; lot < inquiry->stock->lot_count; lot++)
            present |= device_req_matches(req, lot_device(inquiry->stock, lot));
        if (present)
            continue;
        strbuf_printf(inquiry->text, "%s has no %s", machine->name,
                      req->kind == NONE ? "device" : machine->kinds.item[req->kind]);
        if (req->name)
            strbuf_printf(inquiry->text, " called \"%s\"; %s", req->name,
                          machine_device_advice(machine, req->name).text);
        inquiry->resource = req->near ? "near" : req->selector;
        return true;
    }
    return false;
}

/* Rules that fail before any amount is counted. */
static bool explain_premise(struct inquiry *inquiry, bool shape_divides)
{
    const struct host_usage *usage = inquiry->stock->usage;
    const berth_machine *machine = usage->machine;
    const struct task *task = inquiry->goal.task;
    size_t start = inquiry->text->length;

    inquiry->resource = "cpu";
    if (usage->host_holders)
        strbuf_printf(inquiry->text, "another job holds all of %s", machine->name);
    else if (task->exclusive == EXCLUSIVE_HOST && usage->grants)
        strbuf_printf(inquiry->text, "exclusive=host needs an idle host, and %s has %d other grant%s",
                      machine->name, usage->grants, plural(usage->grants));
    else if (!shape_divides)
        strbuf_add(inquiry->text, "the cores cannot be split evenly in the shape asked for");
    else if (task_has_policy(task, POLICY_SINGLE_L3) && !machine->l3_count)
        strbuf_printf(inquiry->text, "single-l3 needs an L3 cache, and %s has none", machine->name);
    else if (task_has_policy(task, POLICY_SINGLE_GROUP) && !machine->groups.count)
        strbuf_add(inquiry->text, "single-group needs a group of nodes, and the site's config defines none");
    return inquiry->text->length > start || (task->cpu_list && explain_listed(inquiry)) ||
           explain_absent_device(inquiry);
}

static void add_nodes_without_memory(const struct inquiry *inquiry)
{
    const berth_machine *machine = inquiry->stock->machine;
    struct idset nodes = {0};

    for (int node = 0; node < machine->node_count; node++)
        if (machine->nodes[node].core_count && !machine->nodes[node].has_memory)
            idset_add(&nodes, machine->nodes[node].id);
    if (policy_is_hard(inquiry->goal.task->memory_policy) && !idset_is_empty(&nodes))
        strbuf_printf(inquiry->text, "; there is no memory on %s", idset_named("node", &nodes).text);
}

static void explain_rules_together(struct inquiry *inquiry)
{
    const struct task *task = inquiry->goal.task;
    size_t start;

    strbuf_add(inquiry->text, "there is enough in all, but no set of nodes meets ");
    start = inquiry->text->length;
    add_hard_policies(inquiry, NONE);
    if (task->sockets || task->cores_per_socket || task->numa_nodes) {
        strbuf_separate(inquiry->text, start, " and ");
        strbuf_add(inquiry->text, "the shape");
    }
    if (inquiry->stock->machine->config->isolate_memory && inquiry->goal.need_count) {
        strbuf_separate(inquiry->text, start, " and ");
        strbuf_add(inquiry->text, "the site's isolate-memory, under which memory may span only unused nodes");
    }
    if (inquiry->text->length == start)
        strbuf_add(inquiry->text, "all that is asked for together");
    if (task->cpu_policy == POLICY_RESTRICTED)
        strbuf_printf(inquiry->text, " (cpu=restricted allows %d nodes)",
                      restricted_width(inquiry->stock, &inquiry->goal));
    if (inquiry->goal.need_count &&
        (policy_is_on_home(task->memory_policy) || policy_is_on_home(task->huge_policy)))
        strbuf_add(inquiry->text, ", each giving memory in proportion to its CPUs");
    strbuf_add(inquiry->text, ": ");
    add_node_inventory(inquiry);
    add_nodes_without_memory(inquiry);
}

static void explain_task(struct inquiry *inquiry, int task_index)
{
    bool shape_divides = goal_smallest(inquiry->stock, task_index, &inquiry->goal);

    if (explain_premise(inquiry, shape_divides) || explain_totals(inquiry) || explain_shape(inquiry) ||
        explain_levels(inquiry))
        return;
    inquiry->resource = NULL;
    explain_rules_together(inquiry);
}

/* The first task that does not fit even alone, or NONE. */
static int find_misfit(struct stock *stock)
{
    for (int i = 0; i < stock->job->task_count; i++) {
        struct lone_result result;

        if (!lone_search(stock, (struct lone_query){i, ANY_PLACEMENT, INT_MAX, 0}, &result) &&
            !stock->effort->cut_short)
            return i;
    }
    return NONE;
}

static void explain_job(struct inquiry *inquiry)
{
    const struct job_spec *job = inquiry->stock->job;
    int misfit = job->total == 1 ? 0 : find_misfit(inquiry->stock);
    int rank = 0;

    for (int i = 0; i < misfit; i++)
        rank += job->tasks[i].copies;
    if (misfit != NONE) {
        if (job->total > 1)
            strbuf_printf(inquiry->text, job->task_count > 1 ? "task %d: " : "each task: ", rank);
        explain_task(inquiry, misfit);
        return;
    }
    int room = job->task_count == 1 ? copies_that_could_fit(inquiry->stock, 0) : INT_MAX;
    if (room < job->total && !inquiry->stock->effort->cut_short)
        strbuf_printf(inquiry->text, "%d tasks are asked for, and there is room for at most %d: ", job->total,
                      room);
    else
        strbuf_printf(inquiry->text, "each of the %d tasks fits alone, but not all together: ", job->total);
    inquiry->resource = "tasks";
    goal_smallest(inquiry->stock, 0, &inquiry->goal);
    add_node_inventory(inquiry);
}

/* What the numbers leave out, where the user may not know of it. */
static void add_circumstances(const struct inquiry *inquiry)
{
    const struct host_usage *usage = inquiry->stock->usage;
    const berth_machine *machine = usage->machine;
    bool about_cpus =
        !inquiry->resource || word_is(inquiry->resource, "cpu") || word_is(inquiry->resource, "tasks");

    if (about_cpus && inquiry->goal.units != inquiry->goal.count)
        strbuf_printf(inquiry->text, "; the %d CPUs asked for take %d whole core%s", inquiry->goal.count,
                      inquiry->goal.units, plural(inquiry->goal.units));
    if (drains_matter(usage->drains, machine)) {
        strbuf_add(inquiry->text, "; drained: ");
        strbuf_add_drains(inquiry->text, usage->drains, machine);
    }
    if (about_cpus && !inquiry->now && !idset_is_empty(&machine->reserved_cpus))
        strbuf_printf(inquiry->text, "; reserved: %s", idset_named("CPU", &machine->reserved_cpus).text);
    if (about_cpus && !idset_equal(&machine->allowed_cpus, &machine->cpus))
        strbuf_printf(inquiry->text, "; the cpuset allows only %s",
                      idset_named("CPU", &machine->allowed_cpus).text);
}

berth_status explain_refusal(const struct host_usage *usage, const struct job_spec *job, bool now,
                             struct refusal *refusal, berth_error *error)
{
    struct arena arena = {0};
    struct strbuf reason = {0};
    struct effort effort = {.steps_left = SEARCH_STEPS / 10};
    struct stock stock;
    struct inquiry inquiry = {.stock = &stock, .text = &reason, .now = now, .resource = "host"};

    if (job_suits_host(usage->machine, job, &reason) && stock_init(&stock, usage, job, &arena, &effort)) {
        explain_job(&inquiry);
        add_circumstances(&inquiry);
    }
    refusal->reason = arena_string(&refusal->arena, strbuf_string(&reason));
    refusal->resource = arena_string(&refusal->arena, inquiry.resource);
    bool failed = arena.failed || reason.failed || refusal->arena.failed;
    strbuf_free(&reason);
    arena_free(&arena);
    return failed ? fail_memory(error) : BERTH_OK;
}
