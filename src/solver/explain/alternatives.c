/* Finds the smallest changes to a refused request that fit now. Each is tried as the flags that it prints. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "solver/decide.h"
#include "solver/explain/explain.h"

enum { TRIAL_STEPS = SEARCH_STEPS / 200, MAX_RULES = 64 };

struct adviser {
    const struct host_usage *usage;
    const berth_job *original;
    const struct job_spec *job; /* its tasks that were refused */
    struct refusal *refusal;
    berth_status status;
    int count; /* that the last trial's range came to */
};

struct change {
    const char *key, *value;
};

/* A request with `ops` has rules beyond those of its tasks, so it is placed in full. */
static berth_status try_changes(const struct adviser *adviser, const struct change *changes, int count,
                                struct search_result *verdict)
{
    CLEANUP(request_clear) berth_request changed = {0};
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    berth_job job;

    TRY(request_derive(adviser->original->request, &changed, NULL));
    for (int i = 0; i < count; i++)
        TRY(berth_request_set(&changed, changes[i].key, changes[i].value, NULL));
    TRY(job_compile(&changed, adviser->usage->machine, &changed.arena, &job, NULL));
    if (!changed.ops)
        return decide_if_fits(adviser->usage, &job.spec, TRIAL_STEPS, verdict, NULL);
    TRY(place(adviser->usage, &job, NULL, 0, &answer, NULL));
    verdict->found = answer->status == BERTH_OK;
    verdict->count = verdict->found ? idset_count(&answer->grant.placement.tasks->cpus) : 0;
    return BERTH_OK;
}

static bool fits_with(struct adviser *adviser, const struct change *changes, int count)
{
    struct search_result verdict = {0};

    if (try_changes(adviser, changes, count, &verdict) == BERTH_NO_MEMORY)
        adviser->status = BERTH_NO_MEMORY;
    adviser->count = verdict.count;
    return verdict.found;
}

static bool suggest(struct adviser *adviser, const char *key, const char *value)
{
    struct strbuf flag = {0};

    if (!fits_with(adviser, &(struct change){key, value}, 1))
        return false;
    strbuf_printf(&flag, "--%s ", key);
    strbuf_add_quoted(&flag, value);
    strings_intern(&adviser->refusal->arena, &adviser->refusal->would_fit, strbuf_string(&flag));
    if (flag.failed)
        adviser->status = BERTH_NO_MEMORY;
    strbuf_free(&flag);
    return true;
}

/* The hard policies, each as the KEY=POLICY that softens it. */
static void list_softenings(const struct adviser *adviser, struct arena *arena, struct strings *softenings)
{
    const struct job_spec *job = adviser->job;

    for (int i = 0; i < job->task_count && softenings->count < MAX_RULES - MAX_DEVICE_REQS - 3; i++) {
        const struct task *task = &job->tasks[i];

        if (policy_is_hard(task->cpu_policy))
            strings_intern(arena, softenings, "cpu=best-effort");
        if (policy_is_hard(task->memory_policy))
            strings_intern(arena, softenings, "memory=best-effort");
        if (task->huge_count && policy_is_hard(task->huge_policy))
            strings_intern(arena, softenings, "hugepages=best-effort");
        for (int j = 0; j < task->device_req_count; j++) {
            const struct device_req *req = &task->device_reqs[j];
            const struct request_ops *ops = adviser->original->request->ops;
            const char *key = ops ? ops->policy_key(adviser->original, req->selector) : req->selector;
            const char *softer = arena_printf(arena, "%s=%s", req->near ? "near" : key,
                                              req->kind == KIND_GPU ? "local-first" : "best-effort");

            if (softer && policy_is_hard(req->policy))
                strings_intern(arena, softenings, softer);
        }
    }
}

static const char *join_except(struct strbuf *text, const struct strings *softenings, const bool *left_out)
{
    strbuf_clear(text);
    for (int i = 0; i < softenings->count; i++) {
        if (!left_out[i]) {
            strbuf_separate(text, 0, ",");
            strbuf_add(text, softenings->item[i]);
        }
    }
    return strbuf_string(text);
}

/* One policy if that is enough; otherwise all, less those that turn out not to matter. */
static void suggest_policies(struct adviser *adviser, struct arena *arena)
{
    struct strings softenings = {0};
    struct strbuf joined = {0};
    bool kept_hard[MAX_RULES] = {false};
    bool found = false;
    bool memory_suffices = false;

    list_softenings(adviser, arena, &softenings);
    for (int i = 0; i < softenings.count; i++) {
        /* Softening memory softens the huge pages too, so that would say the same twice. */
        if (memory_suffices && word_is(softenings.item[i], "hugepages=best-effort"))
            continue;
        bool fits = suggest(adviser, "policy", softenings.item[i]);
        memory_suffices |= fits && word_is(softenings.item[i], "memory=best-effort");
        found |= fits;
    }
    if (!found && softenings.count > 1 &&
        fits_with(adviser, &(struct change){"policy", join_except(&joined, &softenings, kept_hard)}, 1)) {
        for (int i = softenings.count - 1; i >= 0; i--) {
            kept_hard[i] = true;
            kept_hard[i] = fits_with(
                adviser, &(struct change){"policy", join_except(&joined, &softenings, kept_hard)}, 1);
        }
        suggest(adviser, "policy", join_except(&joined, &softenings, kept_hard));
    }
    arena->failed |= joined.failed;
    strbuf_free(&joined);
}

/* A number in a flag: `prefix`, then a multiple of `unit`, written as a size if `is_size`. */
struct dial {
    const char *key, *prefix;
    int64_t unit;
    bool is_size;
};

static struct shortstr setting(const struct dial *dial, int64_t turns)
{
    struct shortstr value;

    if (dial->is_size)
        snprintf(value.text, sizeof value.text, "%s%s", dial->prefix, size_exact(turns * dial->unit).text);
    else
        snprintf(value.text, sizeof value.text, "%s%" PRId64, dial->prefix, turns * dial->unit);
    return value;
}

static void suggest_less(struct adviser *adviser, struct dial dial, int64_t asked)
{
    int64_t fits = 1;
    int64_t fails = divide_up(asked, dial.unit);

    if (fails <= 1 || !fits_with(adviser, &(struct change){dial.key, setting(&dial, fits).text}, 1))
        return;
    while (fails - fits > 1) {
        int64_t middle = fits + (fails - fits) / 2;

        *(fits_with(adviser, &(struct change){dial.key, setting(&dial, middle).text}, 1) ? &fits : &fails) =
            middle;
    }
    suggest(adviser, dial.key, setting(&dial, fits).text);
}

/* The cores that a task with no count was given. */
static int implied_cores(const struct adviser *adviser, struct arena *arena)
{
    struct effort effort = {.steps_left = TRIAL_STEPS};
    struct stock stock;
    struct goal goal;

    return stock_init(&stock, adviser->usage, adviser->job, arena, &effort) && goal_smallest(&stock, 0, &goal)
               ? goal.count
               : 0;
}

static void suggest_fewer_cpus(struct adviser *adviser, const struct task *task, struct arena *arena)
{
    struct dial dial = {task->unit == COUNT_CPUS ? "cpus" : "cores", "",
                        MAX(MAX(task->sockets, task->numa_nodes), 1), false};
    /* Stating the implied count is a change too: it drops the GPUs' share of memory. */
    int64_t most =
        task->unit == COUNT_UNSTATED ? implied_cores(adviser, arena) : range_least(&task->count) - 1;
    char counts[32];

    snprintf(counts, sizeof counts, "1-%" PRId64, most);
    if (task->sockets && task->cores_per_socket) {
        suggest_less(adviser, (struct dial){"cores-per-socket", "", 1, false}, task->cores_per_socket);
    } else if (adviser->job->total > 1) {
        suggest_less(adviser, dial, most + 1);
    } else if (most > 0 && fits_with(adviser, (struct change[]){{dial.key, counts}, {"range", "most"}}, 2)) {
        /* Fitting is not monotonic in the count, so it takes a range rather than bisection. */
        dial.unit = 1;
        suggest(adviser, dial.key, setting(&dial, adviser->count).text);
    }
}

/* Fewer parts make each larger, so this is not monotonic either. */
static void suggest_fewer_parts(struct adviser *adviser, const char *key, int asked, int present)
{
    enum { MAX_TRIED = 64 };
    struct dial dial = {key, "", 1, false};
    int first = MIN(asked - 1, present);

    for (int parts = first; parts > MAX(first - MAX_TRIED, 0); parts--)
        if (suggest(adviser, key, setting(&dial, parts).text))
            return;
}

static void suggest_smaller(struct adviser *adviser, const struct task *task, struct arena *arena)
{
    if (task->unit != COUNT_LISTED)
        suggest_fewer_cpus(adviser, task, arena);
    suggest_fewer_parts(adviser, "sockets", task->sockets, adviser->usage->machine->socket_count);
    suggest_fewer_parts(adviser, "numa-nodes", task->numa_nodes, adviser->usage->machine->node_count);
    suggest_less(adviser, (struct dial){"mem", "", MIB, true}, task->mem);
    for (int i = 0; i < task->huge_count; i++) {
        const char *prefix = arena_printf(arena, "%s=", size_exact(task->huge[i].page_size).text);

        if (prefix)
            suggest_less(adviser, (struct dial){"hugepages", prefix, task->huge[i].page_size, true},
                         task->huge[i].page_size * task->huge[i].count);
    }
    for (int i = 0; i < task->device_req_count; i++) {
        const char *prefix = arena_printf(arena, "%s=", task->device_reqs[i].selector);

        if (prefix && !task->device_reqs[i].near)
            suggest_less(adviser, (struct dial){"device", prefix, 1, false}, task->device_reqs[i].count);
    }
    suggest_less(adviser, (struct dial){"tasks", "", 1, false}, task->copies);
}

static void suggest_sharing(struct adviser *adviser, const struct task *task)
{
    if (task->unit == COUNT_CPUS && task->smt != SMT_SHARE &&
        !(task->smt == SMT_OFF && suggest(adviser, "smt", "on")))
        suggest(adviser, "smt", "share");
    if (task->unit == COUNT_CPUS && task->smt == SMT_ON && (task->sockets || task->numa_nodes))
        suggest(adviser, "smt", "off");
    for (int level = (int)task->exclusive - 1; level >= EXCLUSIVE_NONE; level--)
        if (suggest(adviser, "exclusive", exclusive_names[level]))
            break;
    if (task->core_kind != NONE)
        suggest(adviser, "core-kind", core_kind_names[!task->core_kind]);
    if (task->mem_kind != MEMORY_DRAM)
        suggest(adviser, "mem-kind", memory_kind_names[MEMORY_DRAM]);
}

berth_status explain_alternatives(const struct host_usage *usage, const berth_job *job,
                                  const struct job_spec *refused, struct refusal *refusal, berth_error *error)
{
    struct adviser adviser = {.usage = usage, .original = job, .job = refused, .refusal = refusal};
    CLEANUP(arena_free) struct arena arena = {0};

    refusal->explained = true;
    suggest_policies(&adviser, &arena);
    /* A flag would change all of a list's unlike tasks at once, which is no small change. */
    if (refused->task_count == 1) {
        suggest_smaller(&adviser, refused->tasks, &arena);
        suggest_sharing(&adviser, refused->tasks);
    }
    return arena.failed || adviser.status != BERTH_OK ? fail_memory(error) : BERTH_OK;
}
