#include "solver/explain/shortage.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "solver/search/homes.h"

enum { MAX_CLAUSES = 8 };

/* A task's resources are numbered: its CPUs, then its memory requests, then its device requests. */
enum { CPUS = 0 };

static int resource_count(const struct sized_task *sized)
{
    return 1 + sized->mem_req_count + sized->task->device_req_count;
}

static const struct mem_req *mem_req_of(const struct sized_task *sized, int resource)
{
    return resource > CPUS && resource <= sized->mem_req_count ? &sized->mem_reqs[resource - 1] : NULL;
}

static const struct device_req *device_req_of(const struct sized_task *sized, int resource)
{
    return resource > sized->mem_req_count ? &sized->task->device_reqs[resource - 1 - sized->mem_req_count]
                                           : NULL;
}

static const char *key_of(const struct sized_task *sized, int resource)
{
    const struct mem_req *mem_req = mem_req_of(sized, resource);
    const struct device_req *req = device_req_of(sized, resource);

    if (mem_req)
        return mem_req->page_size == BASE_PAGE ? "memory" : "hugepages";
    if (!req)
        return "cpu";
    return req->near ? "near" : req->selector;
}

static enum policy policy_of(const struct sized_task *sized, int resource)
{
    const struct mem_req *mem_req = mem_req_of(sized, resource);
    const struct device_req *req = device_req_of(sized, resource);

    if (mem_req)
        return mem_req->policy;
    return req ? req->policy : sized->task->cpu_policy;
}

static int64_t asked_of(const struct sized_task *sized, int resource)
{
    const struct mem_req *mem_req = mem_req_of(sized, resource);
    const struct device_req *req = device_req_of(sized, resource);

    if (mem_req)
        return mem_req->pages;
    return req ? req->count : sized->units;
}

/* How much of a resource a scope has: on one node, or on all if that is NONE. */
static int64_t amount_in(const struct reason_ctx *ctx, int resource, const struct scope *scope, int node)
{
    const struct inventory *inventory = ctx->inventory;
    const struct sized_task *sized = &ctx->sized;
    const struct mem_req *mem_req = mem_req_of(sized, resource);
    const struct device_req *req = device_req_of(sized, resource);
    int64_t amount = 0;

    for (int core_class = 0; resource == CPUS && core_class < inventory->core_class_count; core_class++)
        if ((node == NONE || inventory->core_classes[core_class].node == node) &&
            scope_admits_cores(inventory, sized, scope, &inventory->core_classes[core_class]))
            amount += core_class_units(&inventory->core_classes[core_class], sized->measure);
    for (int source = 0; mem_req && mem_req->pool != NONE && source < inventory->machine->node_count;
         source++)
        if (inventory->machine->nodes[source].kind == sized->task->mem_kind &&
            scope_admits_node(inventory->machine, scope, mem_req->policy, source) &&
            (node == NONE || node == source || machine_serves(inventory->machine, source, node)))
            amount += inventory->pages[source][mem_req->pool];
    for (int device_class = 0; req && device_class < inventory->device_class_count; device_class++)
        if (scope_admits_devices(inventory, sized, scope, req, device_class) &&
            (node == NONE ||
             machine_locality(inventory->machine, inventory->device_classes[device_class].first)
                 ->local[node]))
            amount += req->near ? inventory->device_classes[device_class].count
                                : inventory->device_classes[device_class].free;
    return amount;
}

/* "4" or "2Gi". */
static struct size_text format_amount(const struct sized_task *sized, int resource, int64_t amount)
{
    const struct mem_req *mem_req = mem_req_of(sized, resource);
    struct size_text text;

    if (mem_req)
        return amount == mem_req->pages
                   ? size_exact(mem_req->pool == ORDINARY ? sized->mem : amount * mem_req->page_size)
                   : size_rounded(amount * mem_req->page_size);
    snprintf(text.text, sizeof text.text, "%" PRId64, amount);
    return text;
}

/* "4 cores", "2Gi of memory", "1 vf". */
static struct shortstr format_quantity(const struct sized_task *sized, int resource, int64_t amount)
{
    const struct task *task = sized->task;
    const struct mem_req *mem_req = mem_req_of(sized, resource);
    const struct device_req *req = device_req_of(sized, resource);
    struct size_text number = format_amount(sized, resource, amount);
    const char *kind = task->mem_kind == MEMORY_DRAM ? NULL : memory_kind_names[task->mem_kind];
    struct shortstr words;

    if (mem_req && mem_req->page_size == BASE_PAGE)
        snprintf(words.text, sizeof words.text, "%s of %s%smemory", number.text, kind ? kind : "",
                 kind ? " " : "");
    else if (mem_req)
        snprintf(words.text, sizeof words.text, "%s of %s huge pages", number.text,
                 size_exact(mem_req->page_size).text);
    else if (req)
        snprintf(words.text, sizeof words.text, "%s %s", number.text, req->selector);
    else
        snprintf(words.text, sizeof words.text, "%s %s%s%s%s", number.text,
                 task->core_kind == NONE ? "" : core_kind_names[task->core_kind],
                 task->core_kind == NONE ? "" : " ",
                 sized->measure == BY_THREAD || sized->measure == BY_FILL ? "CPU" : "core", plural(amount));
    return words;
}

/* A list such as "node 0 has 4; nodes 1-3 each have 2". Domains with the same predicate share a clause. */
struct clauses {
    const char *noun;
    struct clause {
        struct idset ids;
        const char *name; /* in place of ids */
        const char *predicate;
    } item[MAX_CLAUSES];
    int count, omitted;
};

/* Adds one node, socket or the like to the clause with this predicate, or starts a new clause. */
static void add_clause(const struct reason_ctx *ctx, struct clauses *clauses, int id, const char *name,
                       const struct strbuf *predicate)
{
    int i = 0;

    while (i < clauses->count && (name || strcmp(clauses->item[i].predicate, strbuf_string(predicate)) != 0))
        i++;
    if (i == clauses->count && i < MAX_CLAUSES) {
        clauses->item[i] = (struct clause){
            .name = name, .predicate = arena_string(ctx->inventory->arena, strbuf_string(predicate))};
        clauses->count += clauses->item[i].predicate != NULL;
    }
    if (i < clauses->count)
        idset_add(&clauses->item[i].ids, id % MAX_IDS);
    else
        clauses->omitted++;
    ctx->text->failed |= predicate->failed;
}

static void add_clauses(const struct reason_ctx *ctx, const struct clauses *clauses)
{
    for (int i = 0; i < clauses->count; i++) {
        const struct clause *clause = &clauses->item[i];

        strbuf_add(ctx->text, i ? "; " : "");
        if (clause->name)
            strbuf_printf(ctx->text, "%s %s", clauses->noun, clause->name);
        else
            strbuf_add(ctx->text, idset_named(clauses->noun, &clause->ids).text);
        strbuf_add(ctx->text, idset_count(&clause->ids) == 1 ? " has " : " each have ");
        strbuf_add(ctx->text, clause->predicate);
    }
    if (clauses->omitted)
        strbuf_printf(ctx->text, "; and %d more", clauses->omitted);
}

static void add_amounts(const struct reason_ctx *ctx, int first, int end)
{
    const berth_machine *machine = ctx->inventory->machine;
    struct clauses clauses = {.noun = "node"};
    enum memory_kind kind = mem_req_of(&ctx->sized, first) ? ctx->sized.task->mem_kind : MEMORY_DRAM;
    CLEANUP(strbuf_free) struct strbuf predicate = {0};

    for (int node = 0; node < machine->node_count; node++) {
        if (machine->nodes[node].kind != kind)
            continue;
        strbuf_clear(&predicate);
        for (int resource = first; resource < end; resource++) {
            strbuf_separate(&predicate, 0, resource == end - 1 ? " and " : ", ");
            strbuf_add(
                &predicate,
                format_quantity(&ctx->sized, resource, amount_in(ctx, resource, &whole_machine, node)).text);
        }
        strbuf_add(&predicate, ctx->now ? " free" : "");
        add_clause(ctx, &clauses, machine->nodes[node].id, NULL, &predicate);
    }
    add_clauses(ctx, &clauses);
}

void add_node_amounts(const struct reason_ctx *ctx)
{
    add_amounts(ctx, CPUS, resource_count(&ctx->sized));
}

static bool reserves_memory(const berth_machine *machine)
{
    for (const struct node *node = machine->nodes; node < machine->nodes + machine->node_count; node++)
        if (node->has_memory && node->capacity[ORDINARY] < node->installed[ORDINARY])
            return true;
    return false;
}

bool explain_totals(struct reason_ctx *ctx)
{
    const struct sized_task *sized = &ctx->sized;
    const berth_machine *machine = ctx->inventory->machine;

    for (int resource = CPUS; resource < resource_count(sized); resource++) {
        int64_t total = amount_in(ctx, resource, &whole_machine, NONE);

        if (total >= asked_of(sized, resource))
            continue;
        ctx->resource = key_of(sized, resource);
        strbuf_printf(ctx->text, "the job needs %s, and %s has %s%s",
                      format_quantity(sized, resource, asked_of(sized, resource)).text, machine->name,
                      total ? format_amount(sized, resource, total).text : "none", ctx->now ? " free" : "");
        if (resource == CPUS && sized->task->exclusive != EXCLUSIVE_NONE && ctx->now)
            strbuf_printf(ctx->text, " where exclusive=%s finds no other job",
                          exclusive_names[sized->task->exclusive]);
        if (word_is(ctx->resource, "memory") && sized->task->mem_kind == MEMORY_DRAM &&
            reserves_memory(machine))
            strbuf_add(ctx->text, " after its reserve");
        if (total && machine->node_count > 1) {
            strbuf_add(ctx->text, ": ");
            add_amounts(ctx, resource, resource + 1);
        }
        return true;
    }
    return false;
}

/*
 * Explains a shape that needs `each` units in each of several sockets, or else nodes, if too few have that
 * many.
 */
static bool explain_parts(struct reason_ctx *ctx, bool sockets, int each)
{
    const berth_machine *machine = ctx->inventory->machine;
    const struct sized_task *sized = &ctx->sized;
    struct clauses clauses = {.noun = sockets ? "socket" : "node"};
    int wanted = sized->units / each;
    int enough = 0;

    for (int i = 0; i < (sockets ? machine->socket_count : machine->node_count); i++) {
        struct scope scope = {sockets ? i : NONE, NONE, NONE, NONE, NONE};
        int64_t amount = amount_in(ctx, CPUS, &scope, sockets ? NONE : i);
        CLEANUP(strbuf_free) struct strbuf predicate = {0};

        enough += amount >= each;
        strbuf_printf(&predicate, "%" PRId64 "%s", amount, ctx->now ? " free" : "");
        add_clause(ctx, &clauses, sockets ? machine->socket_ids[i] : machine->nodes[i].id, NULL, &predicate);
    }
    if (enough >= wanted)
        return false;
    strbuf_printf(ctx->text, "the shape needs %d %s%s with %s%s, and %s has %d: ", wanted, clauses.noun,
                  plural(wanted), format_quantity(sized, CPUS, each).text, wanted > 1 ? " each" : "",
                  machine->name, enough);
    add_clauses(ctx, &clauses);
    ctx->resource = "cpu";
    return true;
}

bool explain_shape(struct reason_ctx *ctx)
{
    return (ctx->sized.per_socket && explain_parts(ctx, true, ctx->sized.per_socket)) ||
           (ctx->sized.per_node && explain_parts(ctx, false, ctx->sized.per_node));
}

static void add_policy(const struct reason_ctx *ctx, size_t start, const char *key, enum policy own,
                       int wanted)
{
    if (wanted == NONE ? !policy_is_hard(own) : (int)own != wanted)
        return;
    strbuf_separate(ctx->text, start, ", ");
    strbuf_printf(ctx->text, "%s=%s", key, policy_name(own));
}

void add_hard_policies(const struct reason_ctx *ctx, int policy)
{
    const struct task *task = ctx->sized.task;
    size_t start = ctx->text->length;

    add_policy(ctx, start, "cpu", task->cpu_policy, policy);
    add_policy(ctx, start, "memory", task->memory_policy, policy);
    if (task->huge_count && task->huge_policy != task->memory_policy)
        add_policy(ctx, start, "hugepages", task->huge_policy, policy);
    for (int i = 0; i < task->device_req_count; i++)
        add_policy(ctx, start, task->device_reqs[i].near ? "near" : task->device_reqs[i].selector,
                   task->device_reqs[i].policy, policy);
}

/* One node, socket, L3, group or switch that a policy could confine the task to. */
struct domain {
    struct scope scope;
    int node;
    int id;
    const char *name;
};

static int domain_count(const berth_machine *machine, enum policy level)
{
    switch (level) {
    case POLICY_SINGLE_SOCKET:
        return machine->socket_count;
    case POLICY_SINGLE_L3:
        return machine->l3_count;
    case POLICY_SINGLE_GROUP:
        return machine->groups.count;
    case POLICY_SINGLE_SWITCH:
        return machine->fabric_count;
    default:
        return machine->node_count;
    }
}

static struct domain domain_at(const berth_machine *machine, enum policy level, int index)
{
    struct domain domain = {whole_machine, NONE, index, NULL};

    if (level == POLICY_SINGLE_SOCKET) {
        domain.scope.socket = index;
        domain.id = machine->socket_ids[index];
    } else if (level == POLICY_SINGLE_L3) {
        domain.scope.l3 = index;
    } else if (level == POLICY_SINGLE_GROUP) {
        domain.scope.group = index;
        domain.name = machine->groups.item[index].name;
    } else if (level == POLICY_SINGLE_SWITCH) {
        domain.scope.fabric = index;
    } else {
        domain.node = index;
        domain.id = machine->nodes[index].id;
    }
    return domain;
}

/* Adds "4 of the 8 cores" for each resource that is short there, and returns the first; else NONE. */
static int add_shortfalls(const struct reason_ctx *ctx, const struct domain *domain, struct strbuf *predicate)
{
    const struct sized_task *sized = &ctx->sized;
    int first = NONE;

    for (int resource = CPUS; resource < resource_count(sized); resource++) {
        bool confined = resource == CPUS || policy_is_on_home(policy_of(sized, resource));
        int64_t amount = amount_in(ctx, resource, &domain->scope, confined ? domain->node : NONE);
        int64_t asked = asked_of(sized, resource);

        if (amount >= asked)
            continue;
        if (first == NONE)
            first = resource;
        strbuf_separate(predicate, 0, " and ");
        if (device_req_of(sized, resource) && !amount)
            strbuf_printf(predicate, "no %s", device_req_of(sized, resource)->selector);
        else
            strbuf_printf(predicate, "%s of the %s",
                          amount ? format_amount(sized, resource, amount).text : "none",
                          format_quantity(sized, resource, asked).text);
    }
    if (first == NONE && domain->node != NONE && policy_is_on_home(sized->task->memory_policy) &&
        sized->task->mem_kind == MEMORY_DRAM && !ctx->inventory->machine->nodes[domain->node].has_memory) {
        strbuf_add(predicate, "no memory");
        return CPUS;
    }
    strbuf_add(predicate, ctx->now ? " free" : "");
    return first;
}

static bool explain_level(struct reason_ctx *ctx, enum policy level, const char *noun)
{
    const berth_machine *machine = ctx->inventory->machine;
    struct clauses clauses = {.noun = noun};
    int blamed = CPUS;

    for (int i = 0; i < domain_count(machine, level); i++) {
        struct domain domain = domain_at(machine, level, i);
        CLEANUP(strbuf_free) struct strbuf predicate = {0};

        if (domain.node != NONE && !machine->nodes[domain.node].core_count)
            continue;
        int first = add_shortfalls(ctx, &domain, &predicate);
        add_clause(ctx, &clauses, domain.id, domain.name, &predicate);
        if (first == NONE)
            return false;
        /* If the CPUs fit in some domain, the resource that is short there is the one to blame. */
        blamed = MAX(blamed, first);
    }
    ctx->resource = key_of(&ctx->sized, blamed);
    strbuf_add(ctx->text, "under ");
    add_hard_policies(ctx, (int)level);
    strbuf_printf(ctx->text, " one %s has to give it all, but ", noun);
    add_clauses(ctx, &clauses);
    return true;
}

bool explain_levels(struct reason_ctx *ctx)
{
    static const struct {
        enum policy policy;
        const char *noun;
    } levels[] = {
        {POLICY_SINGLE_NODE, "node"},   {POLICY_SINGLE_L3, "L3 cache"},      {POLICY_SINGLE_SOCKET, "socket"},
        {POLICY_SINGLE_GROUP, "group"}, {POLICY_SINGLE_SWITCH, "PCIe tree"},
    };
    const struct task *task = ctx->sized.task;

    for (size_t i = 0; i < LENGTH(levels); i++)
        if (task_has_policy(task, levels[i].policy) && explain_level(ctx, levels[i].policy, levels[i].noun))
            return true;
    return task->cpu_policy == POLICY_RESTRICTED && restricted_width(ctx->inventory, &ctx->sized) == 1 &&
           explain_level(ctx, POLICY_RESTRICTED, "node");
}
