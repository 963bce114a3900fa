/* Merges the layers of one task, and checks that its keys agree. */
#include <inttypes.h>
#include <string.h>

#include "model/request/request.h"
#include "util/lookup.h"
#include "util/numbers.h"

struct builder {
    struct task *task;
    struct compile_ctx ctx;
    struct arena *arena;
    berth_error *error;
    struct policy_table policies;
    /* Where the keys in force were written. */
    const struct doc *count, *sockets, *per_socket, *nodes, *smt, *mem_mode, *mem_kind, *gpu_mem;
};

static berth_status read_count(struct builder *builder, const struct doc *doc, enum count_unit unit)
{
    struct task *task = builder->task;

    builder->count = doc;
    task->unit = unit;
    task->cpu_list = NULL;
    if (unit == COUNT_LISTED) {
        struct idset *list = arena_new(builder->arena, struct idset);

        if (!list)
            return fail_memory(builder->error);
        TRY(field_idset(doc, list, builder->error));
        task->cpu_list = list;
        task->count = range_exactly(idset_count(list));
        return idset_is_empty(list) ? doc_expected(doc, builder->error, "at least one CPU") : BERTH_OK;
    }
    TRY(field_range(doc, count_scan, &task->count, builder->error));
    if (range_least(&task->count) < 1 || range_least(&task->count) > MAX_COUNT)
        return doc_fail(doc, builder->error, "expected a count from 1 to %d, found %s", MAX_COUNT,
                        doc_found(doc).text);
    return BERTH_OK;
}

static berth_status read_shape(struct builder *builder, const struct doc *doc, const struct doc **origin,
                               int *value)
{
    if (doc)
        *origin = doc;
    return field_int(doc, 1, MAX_COUNT, value, builder->error);
}

/* A count and a full shape each settle the size, so the later layer's way of saying it wins. */
static void drop_overridden(struct builder *builder, const struct doc *layer, const struct doc *count)
{
    struct task *task = builder->task;
    bool sockets = task->sockets || doc_get(layer, "sockets");

    if (count && sockets)
        task->cores_per_socket = 0;
    if (doc_get(layer, "cpu-list"))
        task->sockets = task->cores_per_socket = task->numa_nodes = 0;
    if (!count && sockets && doc_get(layer, "cores-per-socket")) {
        task->unit = COUNT_UNSTATED;
        task->cpu_list = NULL;
    }
}

static berth_status read_size(struct builder *builder, const struct doc *layer)
{
    static const char *const keys[] = {
        [COUNT_CORES] = "cores", [COUNT_CPUS] = "cpus", [COUNT_LISTED] = "cpu-list", [COUNT_SLOTS] = "slots"};
    struct task *task = builder->task;
    const struct doc *count = NULL;

    for (int unit = COUNT_CORES; unit <= COUNT_SLOTS; unit++) {
        const struct doc *doc = doc_get(layer, keys[unit]);

        if (doc && count)
            return doc_fail(doc, builder->error,
                            "%s is given too; expected one of cores, cpus, slots and cpu-list", count->key);
        if (doc)
            TRY(read_count(builder, count = doc, (enum count_unit)unit));
    }
    drop_overridden(builder, layer, count);
    TRY(read_shape(builder, doc_get(layer, "sockets"), &builder->sockets, &task->sockets));
    TRY(read_shape(builder, doc_get(layer, "cores-per-socket"), &builder->per_socket,
                   &task->cores_per_socket));
    return read_shape(builder, doc_get(layer, "numa-nodes"), &builder->nodes, &task->numa_nodes);
}

/* YAML libraries rewrite on and off as true and false. */
berth_status field_smt(const struct doc *doc, int *smt, berth_error *error)
{
    bool enabled;

    if (!doc || field_bool(doc, &enabled, NULL) != BERTH_OK)
        return field_choice(doc, smt_names, smt, error);
    *smt = enabled ? SMT_ON : SMT_OFF;
    return BERTH_OK;
}

static berth_status read_cpus(struct builder *builder, const struct doc *layer)
{
    static const char *const ends[] = {"most", "least", NULL};
    struct task *task = builder->task;
    const struct doc *smt_doc = doc_get(layer, "smt");
    int least = task->least;
    int smt = (int)task->smt;
    int exclusive = (int)task->exclusive;

    TRY(read_size(builder, layer));
    TRY(field_int(doc_get(layer, "ranks"), 1, MAX_COUNT, &task->ranks, builder->error));
    TRY(field_choice(doc_get(layer, "range"), ends, &least, builder->error));
    TRY(field_smt(smt_doc, &smt, builder->error));
    TRY(field_choice(doc_get(layer, "core-kind"), core_kind_names, &task->core_kind, builder->error));
    TRY(field_choice(doc_get(layer, "exclusive"), exclusive_names, &exclusive, builder->error));
    builder->smt = smt_doc ? smt_doc : builder->smt;
    task->least = least;
    task->smt = (enum smt)smt;
    task->exclusive = (enum exclusive)exclusive;
    return BERTH_OK;
}

/* Entries stay in order of page size, and an amount of 0 removes one. */
static berth_status set_huge_pages(struct builder *builder, const struct doc *entry, struct huge_pages pages)
{
    struct task *task = builder->task;
    int at = 0;

    while (at < task->huge_count && task->huge[at].page_size < pages.page_size)
        at++;
    int next = at + (at < task->huge_count && task->huge[at].page_size == pages.page_size);
    int shift = (pages.count > 0) - (next - at);
    if (task->huge_count + shift > (int)LENGTH(task->huge))
        return doc_fail(entry, builder->error, "more than %zu sizes of huge page", LENGTH(task->huge));
    memmove(&task->huge[next + shift], &task->huge[next], (size_t)(task->huge_count - next) * sizeof pages);
    task->huge_count += shift;
    if (pages.count)
        task->huge[at] = pages;
    return BERTH_OK;
}

static berth_status read_huge_pages(struct builder *builder, const struct doc *doc)
{
    const struct doc *pairs;
    int64_t sizes_seen = 0;

    TRY(field_pairs(builder->arena, doc, &pairs, builder->error));
    doc_foreach (entry, pairs) {
        struct huge_pages pages;

        TRY(field_huge_pages(entry, &pages, builder->error));
        if (doc->type != DOC_LIST && sizes_seen & pages.page_size)
            return doc_fail(entry, builder->error, "this page size is given twice");
        sizes_seen |= pages.page_size;
        TRY(set_huge_pages(builder, entry, pages));
    }
    return BERTH_OK;
}

static berth_status read_memory(struct builder *builder, const struct doc *layer)
{
    struct task *task = builder->task;
    const struct doc *mode_doc = doc_get(layer, "mem-mode");
    const struct doc *kind_doc = doc_get(layer, "mem-kind");
    int mode = (int)task->mem_mode;
    int kind = (int)task->mem_kind;

    TRY(field_size(doc_get(layer, "mem"), &task->mem, builder->error));
    task->mem_stated |= doc_get(layer, "mem") != NULL;
    TRY(field_choice(mode_doc, mem_mode_names, &mode, builder->error));
    TRY(field_choice(kind_doc, memory_kind_names, &kind, builder->error));
    builder->mem_mode = mode_doc ? mode_doc : builder->mem_mode;
    builder->mem_kind = kind_doc ? kind_doc : builder->mem_kind;
    task->mem_mode = (enum mem_mode)mode;
    task->mem_mode_stated = builder->mem_mode != NULL;
    task->mem_kind = (enum memory_kind)kind;
    return read_huge_pages(builder, doc_get(layer, "hugepages"));
}

static berth_status set_want(struct builder *builder, struct device_req req, const struct doc *origin)
{
    struct task *task = builder->task;

    for (int i = 0; i < task->device_req_count; i++) {
        if (task->device_reqs[i].near == req.near &&
            strcmp(task->device_reqs[i].selector, req.selector) == 0) {
            task->device_reqs[i] = req;
            return BERTH_OK;
        }
    }
    if (task->device_req_count == MAX_DEVICE_REQS)
        return doc_fail(origin, builder->error, "more than %d device selectors", MAX_DEVICE_REQS);
    task->device_reqs = arena_grow(builder->arena, task->device_reqs, task->device_req_count, sizeof req);
    if (!task->device_reqs)
        return fail_memory(builder->error);
    task->device_reqs[task->device_req_count++] = req;
    return BERTH_OK;
}

static berth_status read_devices(struct builder *builder, const struct doc *doc)
{
    struct lookup seen = {0};
    const struct doc *pairs;

    TRY(field_pairs(builder->arena, doc, &pairs, builder->error));
    doc_foreach (entry, pairs) {
        struct device_req req = {
            .selector = selector_normalize(builder->arena, entry->key ? entry->key : entry->text),
            .count = 1};
        int *given = req.selector ? lookup_add(builder->arena, &seen, req.selector) : NULL;

        if (!given)
            return fail_memory(builder->error);
        if (doc->type != DOC_LIST && *given != NONE)
            return doc_fail(entry, builder->error, "\"%s\" is given twice", req.selector);
        *given = true;
        req.name = selector_name(req.selector);
        TRY(selector_kind(req.selector, builder->ctx.kinds, entry, &req.kind, builder->error));
        TRY(field_int(entry->key ? entry : NULL, 0, MAX_COUNT, &req.count, builder->error));
        TRY(set_want(builder, req, entry));
    }
    return BERTH_OK;
}

/* `near` is a device's name or address, or a selector. */
static berth_status read_near(struct builder *builder, const struct doc *doc)
{
    struct task *task = builder->task;
    struct strings names = {0};

    for (int i = 0; doc && i < task->device_req_count; i++)
        if (task->device_reqs[i].near)
            task->device_reqs[i].count = 0;
    TRY(field_names(builder->arena, doc, &names, builder->error));
    for (int i = 0; i < names.count; i++) {
        struct device_req req = {.selector = names.item[i], .name = names.item[i], .count = 1, .near = true};

        if (selector_kind(req.selector, builder->ctx.kinds, doc, &req.kind, NULL) == BERTH_OK)
            req.name = selector_name(req.selector);
        else
            req.kind = NONE;
        TRY(set_want(builder, req, doc));
    }
    return BERTH_OK;
}

static void drop_cancelled_wants(struct task *task)
{
    int kept = 0;

    for (int i = 0; i < task->device_req_count; i++)
        if (task->device_reqs[i].count)
            task->device_reqs[kept++] = task->device_reqs[i];
    task->device_req_count = kept;
}

static berth_status read_gpu_memory(struct builder *builder, const struct doc *doc)
{
    builder->gpu_mem = doc ? doc : builder->gpu_mem;
    return field_size(doc, &builder->task->gpu_mem, builder->error);
}

/* In a list of tasks it may stand beside the list, where only some of them have GPUs. */
static berth_status settle_gpu_memory(const struct builder *builder, bool is_listed)
{
    struct task *task = builder->task;

    if (task->gpu_mem && !task_wants_gpus(task) && !is_listed)
        return doc_fail(builder->gpu_mem, builder->error, "needs a GPU: give --device gpu=1 too");
    for (int i = 0; i < task->device_req_count; i++)
        if (task->device_reqs[i].kind == KIND_GPU && !task->device_reqs[i].near)
            task->device_reqs[i].least_memory = task->gpu_mem;
    return BERTH_OK;
}

/* A batch system's slot is a core with one CPU in use, unless the request or else the site says that it is a
 * thread. */
static void settle_slots(const struct builder *builder)
{
    struct task *task = builder->task;

    if (task->unit != COUNT_SLOTS)
        return;
    if (!builder->smt)
        task->smt = builder->ctx.slots_are_threads && !task->cores_per_socket ? SMT_SHARE : SMT_OFF;
    task->unit = task->smt == SMT_OFF || task->cores_per_socket ? COUNT_CORES : COUNT_CPUS;
}

static berth_status check_divides(const struct builder *builder, int divisor, const struct doc *origin)
{
    const struct task *task = builder->task;

    if (!divisor || task->unit == COUNT_UNSTATED)
        return BERTH_OK;
    for (int i = 0; i < task->count.count; i++)
        if (task->count.span[i].high / divisor * divisor >= task->count.span[i].low)
            return BERTH_OK;
    if (!range_is_exact(&task->count))
        return doc_fail(origin, builder->error, "no count in the range is a multiple of %d", divisor);
    return doc_fail(origin, builder->error,
                    "%" PRId64 " %s cannot be split evenly; expected a multiple of %d",
                    range_least(&task->count), task->unit == COUNT_CPUS ? "CPUs" : "cores", divisor);
}

static berth_status settle_socket_shape(const struct builder *builder)
{
    struct task *task = builder->task;

    if (task->unit == COUNT_CPUS)
        return doc_fail(builder->per_socket, builder->error, "goes with cores, not with cpus");
    if (!task->sockets && task->unit != COUNT_UNSTATED)
        return BERTH_OK;
    task->sockets = MAX(task->sockets, 1);
    int64_t cores = (int64_t)task->sockets * task->cores_per_socket;
    if (cores > MAX_COUNT)
        return doc_fail(builder->per_socket, builder->error, "more than %d cores in all", MAX_COUNT);
    if (task->unit == COUNT_CORES && !range_has(&task->count, cores))
        return doc_fail(builder->count, builder->error, "%d socket%s of %d make %" PRId64 " cores, found %s",
                        task->sockets, plural(task->sockets), task->cores_per_socket, cores,
                        doc_found(builder->count).text);
    task->unit = COUNT_CORES;
    task->count = range_exactly(cores);
    return BERTH_OK;
}

static berth_status settle_shape(const struct builder *builder)
{
    struct task *task = builder->task;

    if (task->unit == COUNT_LISTED) {
        if (task->sockets || task->cores_per_socket || task->numa_nodes || task->smt == SMT_OFF)
            return doc_fail(builder->count, builder->error,
                            "names the very CPUs, so it takes no sockets, numa-nodes or smt off");
        return BERTH_OK;
    }
    if (task->smt == SMT_SHARE && task->unit != COUNT_CPUS)
        return doc_fail(builder->smt, builder->error, "share gives single CPUs, so it goes with cpus");
    if (task->cores_per_socket)
        TRY(settle_socket_shape(builder));
    TRY(check_divides(builder, task->cores_per_socket, builder->per_socket));
    TRY(check_divides(builder, task->sockets, builder->sockets));
    return check_divides(builder, task->numa_nodes, builder->nodes);
}

static berth_status check_memory(const struct builder *builder)
{
    const struct task *task = builder->task;
    enum policy hardest =
        task->huge_count && policy_is_hard(task->huge_policy) ? task->huge_policy : task->memory_policy;

    if (task->mem_kind != MEMORY_DRAM && !task->mem && !task->huge_count)
        return doc_fail(builder->mem_kind, builder->error, "needs an amount: give mem or hugepages too");
    if (task->mem_mode == MEM_PREFERRED && policy_is_hard(hardest))
        return doc_fail(builder->mem_mode, builder->error,
                        "preferred lets the kernel use other nodes, which the memory policy %s forbids",
                        policy_name(hardest));
    if (task->mem_mode != MEM_BIND && hardest == POLICY_NONE)
        return doc_fail(builder->mem_mode, builder->error, "has no effect under the memory policy none");
    return BERTH_OK;
}

berth_status task_compile(const struct doc *const *layers, int layer_count, struct compile_ctx ctx,
                          struct arena *arena, struct task *task, berth_error *error)
{
    struct builder builder = {.task = task, .ctx = ctx, .arena = arena, .error = error};

    *task = (struct task){.copies = 1, .core_kind = NONE};
    for (int i = 0; i < layer_count; i++) {
        if (!layers[i])
            continue;
        TRY(read_cpus(&builder, layers[i]));
        TRY(read_memory(&builder, layers[i]));
        TRY(read_devices(&builder, doc_get(layers[i], "devices")));
        TRY(read_near(&builder, doc_get(layers[i], "near")));
        TRY(read_gpu_memory(&builder, doc_get(layers[i], "gpu-mem")));
        TRY(policy_table_read(arena, doc_get(layers[i], "policy"), &builder.policies, error));
    }
    drop_cancelled_wants(task);
    const struct doc *tasks = doc_get(layers[0], "tasks");
    TRY(settle_gpu_memory(&builder, tasks && tasks->type == DOC_LIST));
    settle_slots(&builder);
    TRY(task_settle_policies(task, &builder.policies, ctx, error));
    TRY(settle_shape(&builder));
    return check_memory(&builder);
}
