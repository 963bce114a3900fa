/* Finds the smallest changes to a refused request that fit now. Each is tried as the flags that it prints. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "solver/decide.h"
#include "solver/explain/explain.h"

enum { MAX_RULES = 64 };

struct suggest_ctx {
    const struct host_usage *usage;
    const berth_job *job;
    const struct job_spec *spec; /* the job's tasks that were refused */
    struct refusal *refusal;
    berth_status status;
    int count; /* the count that the last trial got from its range */
};

struct change {
    const char *key, *value;
};

/* A request with `ops` has rules beyond those of its tasks, so it is placed in full. */
static berth_status try_changes(const struct suggest_ctx *ctx, const struct change *changes, int count,
                                struct search_result *result)
{
    CLEANUP(request_clear) berth_request changed = {0};
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    berth_job job;

    TRY(request_derive(ctx->job->request, &changed, NULL));
    for (int i = 0; i < count; i++)
        TRY(berth_request_set(&changed, changes[i].key, changes[i].value, NULL));
    TRY(job_compile(&changed, ctx->usage->machine, &changed.arena, &job, NULL));
    job.spec.relations = ctx->job->spec.relations;
    if (!changed.ops)
        return decide_if_fits(ctx->usage, &job.spec, TRIAL_STEPS, result, NULL);
    TRY(place(ctx->usage, &job, NULL, 0, &answer, NULL));
    result->found = answer->status == BERTH_OK;
    result->count = result->found ? idset_count(&answer->grant.placement.tasks->cpus) : 0;
    return BERTH_OK;
}

static bool fits_with(struct suggest_ctx *ctx, const struct change *changes, int count)
{
    struct search_result result = {0};

    if (try_changes(ctx, changes, count, &result) == BERTH_NO_MEMORY)
        ctx->status = BERTH_NO_MEMORY;
    ctx->count = result.count;
    return result.found;
}

static bool suggest(struct suggest_ctx *ctx, const char *key, const char *value)
{
    CLEANUP(strbuf_free) struct strbuf flag = {0};

    if (!fits_with(ctx, &(struct change){key, value}, 1))
        return false;
    strbuf_printf(&flag, "--%s ", key);
    strbuf_add_quoted(&flag, value);
    strings_intern(&ctx->refusal->arena, &ctx->refusal->would_fit, strbuf_string(&flag));
    if (flag.failed)
        ctx->status = BERTH_NO_MEMORY;
    return true;
}

/* Lists the hard policies, each as the KEY=POLICY that relaxes it. */
static void list_relaxations(const struct suggest_ctx *ctx, struct arena *arena, struct strings *relaxations)
{
    const struct job_spec *spec = ctx->spec;

    for (int i = 0; i < spec->task_count && relaxations->count < MAX_RULES - MAX_DEVICE_REQS - 3; i++) {
        const struct task *task = &spec->tasks[i];

        if (policy_is_hard(task->cpu_policy))
            strings_intern(arena, relaxations, "cpu=best-effort");
        if (policy_is_hard(task->memory_policy))
            strings_intern(arena, relaxations, "memory=best-effort");
        if (task->huge_count && policy_is_hard(task->huge_policy))
            strings_intern(arena, relaxations, "hugepages=best-effort");
        for (int j = 0; j < task->device_req_count; j++) {
            const struct device_req *req = &task->device_reqs[j];
            const struct request_ops *ops = ctx->job->request->ops;
            const char *key = ops ? ops->policy_key(ctx->job, req->selector) : req->selector;
            const char *softer = arena_printf(arena, "%s=%s", req->near ? "near" : key,
                                              req->kind == KIND_GPU ? "local-first" : "best-effort");

            if (softer && policy_is_hard(req->policy))
                strings_intern(arena, relaxations, softer);
        }
    }
}

static const char *join_except(struct strbuf *text, const struct strings *relaxations, const bool *left_out)
{
    strbuf_clear(text);
    for (int i = 0; i < relaxations->count; i++) {
        if (!left_out[i]) {
            strbuf_separate(text, 0, ",");
            strbuf_add(text, relaxations->item[i]);
        }
    }
    return strbuf_string(text);
}

/*
 * Suggests relaxing one policy if that is enough. Otherwise relaxes all, less those that turn out not to
 * matter.
 */
static void suggest_policies(struct suggest_ctx *ctx, struct arena *arena)
{
    struct strings relaxations = {0};
    CLEANUP(strbuf_free) struct strbuf joined = {0};
    bool kept_hard[MAX_RULES] = {false};
    bool found = false;
    bool memory_suffices = false;

    list_relaxations(ctx, arena, &relaxations);
    for (int i = 0; i < relaxations.count; i++) {
        /* Relaxing memory relaxes the huge pages too, so this would repeat that suggestion. */
        if (memory_suffices && word_is(relaxations.item[i], "hugepages=best-effort"))
            continue;
        bool fits = suggest(ctx, "policy", relaxations.item[i]);
        memory_suffices |= fits && word_is(relaxations.item[i], "memory=best-effort");
        found |= fits;
    }
    if (!found && relaxations.count > 1 &&
        fits_with(ctx, &(struct change){"policy", join_except(&joined, &relaxations, kept_hard)}, 1)) {
        for (int i = relaxations.count - 1; i >= 0; i--) {
            kept_hard[i] = true;
            kept_hard[i] =
                fits_with(ctx, &(struct change){"policy", join_except(&joined, &relaxations, kept_hard)}, 1);
        }
        suggest(ctx, "policy", join_except(&joined, &relaxations, kept_hard));
    }
    arena->failed |= joined.failed;
}

/* A flag whose value is `prefix` and then a multiple of `unit`, which is written as a size if `is_size`. */
struct numeric_flag {
    const char *key, *prefix;
    int64_t unit;
    bool is_size;
};

static struct shortstr flag_value(const struct numeric_flag *flag, int64_t multiple)
{
    struct shortstr value;

    if (flag->is_size)
        snprintf(value.text, sizeof value.text, "%s%s", flag->prefix, size_exact(multiple * flag->unit).text);
    else
        snprintf(value.text, sizeof value.text, "%s%" PRId64, flag->prefix, multiple * flag->unit);
    return value;
}

/* Suggests the greatest value below `asked` that fits, by bisection. */
static void suggest_less(struct suggest_ctx *ctx, struct numeric_flag flag, int64_t asked)
{
    int64_t fits = 1;
    int64_t fails = divide_up(asked, flag.unit);

    if (fails <= 1 || !fits_with(ctx, &(struct change){flag.key, flag_value(&flag, fits).text}, 1))
        return;
    while (fails - fits > 1) {
        int64_t middle = fits + (fails - fits) / 2;

        if (fits_with(ctx, &(struct change){flag.key, flag_value(&flag, middle).text}, 1))
            fits = middle;
        else
            fails = middle;
    }
    suggest(ctx, flag.key, flag_value(&flag, fits).text);
}

/* The cores that a task with no count was given. */
static int implied_cores(const struct suggest_ctx *ctx, struct arena *arena)
{
    struct budget budget = {.steps_left = TRIAL_STEPS};
    struct inventory inventory;
    struct sized_task sized;

    return inventory_init(&inventory, ctx->usage, ctx->spec, arena, &budget) &&
                   sized_task_smallest(&inventory, 0, &sized)
               ? sized.count
               : 0;
}

static void suggest_fewer_cpus(struct suggest_ctx *ctx, const struct task *task, struct arena *arena)
{
    struct numeric_flag flag = {task->unit == COUNT_CPUS ? "cpus" : "cores", "",
                                MAX(MAX(task->sockets, task->numa_nodes), 1), false};
    /* Stating the implied count is a change too: it drops the GPUs' share of memory. */
    int64_t most = task->unit == COUNT_UNSTATED ? implied_cores(ctx, arena) : range_least(&task->count) - 1;
    char counts[32];

    snprintf(counts, sizeof counts, "1-%" PRId64, most);
    if (task->sockets && task->cores_per_socket) {
        suggest_less(ctx, (struct numeric_flag){"cores-per-socket", "", 1, false}, task->cores_per_socket);
    } else if (ctx->spec->total > 1) {
        suggest_less(ctx, flag, most + 1);
    } else if (most > 0 && fits_with(ctx, (struct change[]){{flag.key, counts}, {"range", "most"}}, 2)) {
        /* Fitting is not monotonic in the count, so it takes a range rather than bisection. */
        flag.unit = 1;
        suggest(ctx, flag.key, flag_value(&flag, ctx->count).text);
    }
}

/* Fewer sockets or nodes need more from each, so fitting is not monotonic here either. */
static void suggest_fewer_parts(struct suggest_ctx *ctx, const char *key, int asked, int present)
{
    enum { MAX_TRIED = 64 };
    struct numeric_flag flag = {key, "", 1, false};
    int first = MIN(asked - 1, present);

    for (int parts = first; parts > MAX(first - MAX_TRIED, 0); parts--)
        if (suggest(ctx, key, flag_value(&flag, parts).text))
            return;
}

static void suggest_smaller(struct suggest_ctx *ctx, const struct task *task, struct arena *arena)
{
    if (task->unit != COUNT_LISTED)
        suggest_fewer_cpus(ctx, task, arena);
    suggest_fewer_parts(ctx, "sockets", task->sockets, ctx->usage->machine->socket_count);
    suggest_fewer_parts(ctx, "numa-nodes", task->numa_nodes, ctx->usage->machine->node_count);
    suggest_less(ctx, (struct numeric_flag){"mem", "", MIB, true}, task->mem);
    for (int i = 0; i < task->huge_count; i++) {
        const char *prefix = arena_printf(arena, "%s=", size_exact(task->huge[i].page_size).text);

        if (prefix)
            suggest_less(ctx, (struct numeric_flag){"hugepages", prefix, task->huge[i].page_size, true},
                         task->huge[i].page_size * task->huge[i].count);
    }
    for (int i = 0; i < task->device_req_count; i++) {
        const char *prefix = arena_printf(arena, "%s=", task->device_reqs[i].selector);

        if (prefix && !task->device_reqs[i].near)
            suggest_less(ctx, (struct numeric_flag){"device", prefix, 1, false}, task->device_reqs[i].count);
    }
    suggest_less(ctx, (struct numeric_flag){"tasks", "", 1, false}, task->copies);
}

static void suggest_sharing(struct suggest_ctx *ctx, const struct task *task)
{
    if (task->unit == COUNT_CPUS && task->smt != SMT_SHARE &&
        !(task->smt == SMT_OFF && suggest(ctx, "smt", "on")))
        suggest(ctx, "smt", "share");
    if (task->unit == COUNT_CPUS && task->smt == SMT_ON && (task->sockets || task->numa_nodes))
        suggest(ctx, "smt", "off");
    for (int level = (int)task->exclusive - 1; level >= EXCLUSIVE_NONE; level--)
        if (suggest(ctx, "exclusive", exclusive_names[level]))
            break;
    if (task->gpu_mem)
        suggest_less(ctx, (struct numeric_flag){"gpu-mem", "", 1024 * MIB, true}, task->gpu_mem);
    if (task->core_kind != NONE)
        suggest(ctx, "core-kind", core_kind_names[!task->core_kind]);
    if (task->mem_kind != MEMORY_DRAM)
        suggest(ctx, "mem-kind", memory_kind_names[MEMORY_DRAM]);
}

berth_status explain_alternatives(const struct host_usage *usage, const berth_job *job,
                                  const struct job_spec *refused, struct refusal *refusal, berth_error *error)
{
    struct suggest_ctx ctx = {.usage = usage, .job = job, .spec = refused, .refusal = refusal};
    CLEANUP(arena_free) struct arena arena = {0};

    refusal->explained = true;
    suggest_policies(&ctx, &arena);
    /* A flag would change all of a list's unlike tasks at once, which is no small change. */
    if (refused->task_count == 1) {
        suggest_smaller(&ctx, refused->tasks, &arena);
        suggest_sharing(&ctx, refused->tasks);
    }
    return arena.failed || ctx.status != BERTH_OK ? fail_memory(error) : BERTH_OK;
}
