#include "solver/explain/shortage.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "solver/search/homes.h"

enum { MAX_CLAUSES = 8 };

/* The resources of a goal are numbered: its CPUs, then its needs, then its wants. */
enum { CPUS = 0 };

static int resource_count(const struct goal *goal)
{
    return 1 + goal->need_count + goal->task->device_req_count;
}

static const struct need *need_of(const struct goal *goal, int resource)
{
    return resource > CPUS && resource <= goal->need_count ? &goal->needs[resource - 1] : NULL;
}

static const struct device_req *want_of(const struct goal *goal, int resource)
{
    return resource > goal->need_count ? &goal->task->device_reqs[resource - 1 - goal->need_count] : NULL;
}

static const char *key_of(const struct goal *goal, int resource)
{
    const struct need *need = need_of(goal, resource);
    const struct device_req *req = want_of(goal, resource);

    if (need)
        return need->page_size == BASE_PAGE ? "memory" : "hugepages";
    return !req ? "cpu" : req->near ? "near" : req->selector;
}

static enum policy policy_of(const struct goal *goal, int resource)
{
    const struct need *need = need_of(goal, resource);
    const struct device_req *req = want_of(goal, resource);

    return need ? need->policy : req ? req->policy : goal->task->cpu_policy;
}

static int64_t asked_of(const struct goal *goal, int resource)
{
    const struct need *need = need_of(goal, resource);
    const struct device_req *req = want_of(goal, resource);

    return need ? need->pages : req ? req->count : goal->units;
}

/* How much of a resource a scope has: on one node, or on all if that is NONE. */
static int64_t amount_in(const struct inquiry *inquiry, int resource, const struct scope *scope, int node)
{
    const struct stock *stock = inquiry->stock;
    const struct goal *goal = &inquiry->goal;
    const struct need *need = need_of(goal, resource);
    const struct device_req *req = want_of(goal, resource);
    int64_t amount = 0;

    for (int bin = 0; resource == CPUS && bin < stock->bin_count; bin++)
        if ((node == NONE || stock->bins[bin].node == node) &&
            scope_admits_bin(stock, goal, scope, &stock->bins[bin]))
            amount += bin_room(&stock->bins[bin], goal->measure);
    for (int source = 0; need && need->pool != NONE && source < stock->machine->node_count; source++)
        if (stock->machine->nodes[source].kind == goal->task->mem_kind &&
            scope_admits_node(stock->machine, scope, need->policy, source) &&
            (node == NONE || node == source || machine_serves(stock->machine, source, node)))
            amount += stock->pages[source][need->pool];
    for (int lot = 0; req && lot < stock->lot_count; lot++)
        if (scope_admits_lot(stock, goal, scope, req, lot) &&
            (node == NONE || machine_locality(stock->machine, stock->lots[lot].first)->local[node]))
            amount += req->near ? stock->lots[lot].count : stock->lots[lot].free;
    return amount;
}

/* "4" or "2Gi". */
static struct size_text figure(const struct goal *goal, int resource, int64_t amount)
{
    const struct need *need = need_of(goal, resource);
    struct size_text text;

    if (need)
        return amount == need->pages
                   ? size_exact(need->pool == ORDINARY ? goal->mem : amount * need->page_size)
                   : size_rounded(amount * need->page_size);
    snprintf(text.text, sizeof text.text, "%" PRId64, amount);
    return text;
}

/* "4 cores", "2Gi of memory", "1 vf". */
static struct shortstr quantity(const struct goal *goal, int resource, int64_t amount)
{
    const struct task *task = goal->task;
    const struct need *need = need_of(goal, resource);
    const struct device_req *req = want_of(goal, resource);
    struct size_text number = figure(goal, resource, amount);
    const char *kind = task->mem_kind == MEMORY_DRAM ? NULL : memory_kind_names[task->mem_kind];
    struct shortstr phrase;

    if (need && need->page_size == BASE_PAGE)
        snprintf(phrase.text, sizeof phrase.text, "%s of %s%smemory", number.text, kind ? kind : "",
                 kind ? " " : "");
    else if (need)
        snprintf(phrase.text, sizeof phrase.text, "%s of %s huge pages", number.text,
                 size_exact(need->page_size).text);
    else if (req)
        snprintf(phrase.text, sizeof phrase.text, "%s %s", number.text, req->selector);
    else
        snprintf(phrase.text, sizeof phrase.text, "%s %s%s%s%s", number.text,
                 task->core_kind == NONE ? "" : core_kind_names[task->core_kind],
                 task->core_kind == NONE ? "" : " ",
                 goal->measure == BY_THREAD || goal->measure == BY_FILL ? "CPU" : "core", plural(amount));
    return phrase;
}

/* Parts of the machine of which the same is said share a clause. */
struct clauses {
    const char *noun;
    struct clause {
        struct idset ids;
        const char *name; /* in place of ids */
        const char *says;
    } item[MAX_CLAUSES];
    int count, unsaid;
};

/* Takes `says`. */
static void add_clause(const struct inquiry *inquiry, struct clauses *clauses, int id, const char *name,
                       struct strbuf *says)
{
    int i = 0;

    while (i < clauses->count && (name || strcmp(clauses->item[i].says, strbuf_string(says)) != 0))
        i++;
    if (i == clauses->count && i < MAX_CLAUSES) {
        clauses->item[i] =
            (struct clause){.name = name, .says = arena_string(inquiry->stock->arena, strbuf_string(says))};
        clauses->count += clauses->item[i].says != NULL;
    }
    if (i < clauses->count)
        idset_add(&clauses->item[i].ids, id % MAX_IDS);
    else
        clauses->unsaid++;
    inquiry->text->failed |= says->failed;
    strbuf_free(says);
}

static void say_clauses(const struct inquiry *inquiry, const struct clauses *clauses)
{
    for (int i = 0; i < clauses->count; i++) {
        const struct clause *clause = &clauses->item[i];

        strbuf_add(inquiry->text, i ? "; " : "");
        if (clause->name)
            strbuf_printf(inquiry->text, "%s %s", clauses->noun, clause->name);
        else
            strbuf_add(inquiry->text, idset_named(clauses->noun, &clause->ids).text);
        strbuf_printf(inquiry->text, " %s %s", idset_count(&clause->ids) == 1 ? "has" : "each have",
                      clause->says);
    }
    if (clauses->unsaid)
        strbuf_printf(inquiry->text, "; and %d more", clauses->unsaid);
}

static void add_inventory(const struct inquiry *inquiry, int first, int end)
{
    const berth_machine *machine = inquiry->stock->machine;
    struct clauses clauses = {.noun = "node"};
    enum memory_kind kind = need_of(&inquiry->goal, first) ? inquiry->goal.task->mem_kind : MEMORY_DRAM;

    for (int node = 0; node < machine->node_count; node++) {
        struct strbuf says = {0};

        if (machine->nodes[node].kind != kind)
            continue;
        for (int resource = first; resource < end; resource++) {
            strbuf_separate(&says, 0, resource == end - 1 ? " and " : ", ");
            strbuf_add(
                &says,
                quantity(&inquiry->goal, resource, amount_in(inquiry, resource, &whole_machine, node)).text);
        }
        strbuf_add(&says, inquiry->now ? " free" : "");
        add_clause(inquiry, &clauses, machine->nodes[node].id, NULL, &says);
    }
    say_clauses(inquiry, &clauses);
}

void add_node_inventory(const struct inquiry *inquiry)
{
    add_inventory(inquiry, CPUS, resource_count(&inquiry->goal));
}

static bool reserves_memory(const berth_machine *machine)
{
    for (const struct node *node = machine->nodes; node < machine->nodes + machine->node_count; node++)
        if (node->has_memory && node->capacity[ORDINARY] < node->installed[ORDINARY])
            return true;
    return false;
}

bool explain_totals(struct inquiry *inquiry)
{
    const struct goal *goal = &inquiry->goal;
    const berth_machine *machine = inquiry->stock->machine;

    for (int resource = CPUS; resource < resource_count(goal); resource++) {
        int64_t total = amount_in(inquiry, resource, &whole_machine, NONE);

        if (total >= asked_of(goal, resource))
            continue;
        inquiry->resource = key_of(goal, resource);
        strbuf_printf(inquiry->text, "the job needs %s, and %s has %s%s",
                      quantity(goal, resource, asked_of(goal, resource)).text, machine->name,
                      total ? figure(goal, resource, total).text : "none", inquiry->now ? " free" : "");
        if (resource == CPUS && goal->task->exclusive != EXCLUSIVE_NONE && inquiry->now)
            strbuf_printf(inquiry->text, " where exclusive=%s finds no other job",
                          exclusive_names[goal->task->exclusive]);
        if (word_is(inquiry->resource, "memory") && goal->task->mem_kind == MEMORY_DRAM &&
            reserves_memory(machine))
            strbuf_add(inquiry->text, " after its reserve");
        if (total && machine->node_count > 1) {
            strbuf_add(inquiry->text, ": ");
            add_inventory(inquiry, resource, resource + 1);
        }
        return true;
    }
    return false;
}

static bool explain_parts(struct inquiry *inquiry, bool sockets, int each)
{
    const berth_machine *machine = inquiry->stock->machine;
    const struct goal *goal = &inquiry->goal;
    struct clauses clauses = {.noun = sockets ? "socket" : "node"};
    int wanted = goal->units / each;
    int enough = 0;

    for (int i = 0; i < (sockets ? machine->socket_count : machine->node_count); i++) {
        struct scope scope = {sockets ? i : NONE, NONE, NONE, NONE, NONE};
        int64_t amount = amount_in(inquiry, CPUS, &scope, sockets ? NONE : i);
        struct strbuf says = {0};

        enough += amount >= each;
        strbuf_printf(&says, "%" PRId64 "%s", amount, inquiry->now ? " free" : "");
        add_clause(inquiry, &clauses, sockets ? machine->socket_ids[i] : machine->nodes[i].id, NULL, &says);
    }
    if (enough >= wanted)
        return false;
    strbuf_printf(inquiry->text, "the shape needs %d %s%s with %s%s, and %s has %d: ", wanted, clauses.noun,
                  plural(wanted), quantity(goal, CPUS, each).text, wanted > 1 ? " each" : "", machine->name,
                  enough);
    say_clauses(inquiry, &clauses);
    inquiry->resource = "cpu";
    return true;
}

bool explain_shape(struct inquiry *inquiry)
{
    return (inquiry->goal.per_socket && explain_parts(inquiry, true, inquiry->goal.per_socket)) ||
           (inquiry->goal.per_node && explain_parts(inquiry, false, inquiry->goal.per_node));
}

static void add_policy(const struct inquiry *inquiry, size_t start, const char *key, enum policy own,
                       int wanted)
{
    if (wanted == NONE ? !policy_is_hard(own) : (int)own != wanted)
        return;
    strbuf_separate(inquiry->text, start, ", ");
    strbuf_printf(inquiry->text, "%s=%s", key, policy_name(own));
}

void add_hard_policies(const struct inquiry *inquiry, int policy)
{
    const struct task *task = inquiry->goal.task;
    size_t start = inquiry->text->length;

    add_policy(inquiry, start, "cpu", task->cpu_policy, policy);
    add_policy(inquiry, start, "memory", task->memory_policy, policy);
    if (task->huge_count && task->huge_policy != task->memory_policy)
        add_policy(inquiry, start, "hugepages", task->huge_policy, policy);
    for (int i = 0; i < task->device_req_count; i++)
        add_policy(inquiry, start, task->device_reqs[i].near ? "near" : task->device_reqs[i].selector,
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
    return level == POLICY_SINGLE_SOCKET   ? machine->socket_count
           : level == POLICY_SINGLE_L3     ? machine->l3_count
           : level == POLICY_SINGLE_GROUP  ? machine->groups.count
           : level == POLICY_SINGLE_SWITCH ? machine->fabric_count
                                           : machine->node_count;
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
static int add_shortfalls(const struct inquiry *inquiry, const struct domain *domain, struct strbuf *says)
{
    const struct goal *goal = &inquiry->goal;
    int first = NONE;

    for (int resource = CPUS; resource < resource_count(goal); resource++) {
        bool confined = resource == CPUS || policy_is_on_home(policy_of(goal, resource));
        int64_t amount = amount_in(inquiry, resource, &domain->scope, confined ? domain->node : NONE);
        int64_t asked = asked_of(goal, resource);

        if (amount >= asked)
            continue;
        first = first == NONE ? resource : first;
        strbuf_separate(says, 0, " and ");
        if (want_of(goal, resource) && !amount)
            strbuf_printf(says, "no %s", want_of(goal, resource)->selector);
        else
            strbuf_printf(says, "%s of the %s", amount ? figure(goal, resource, amount).text : "none",
                          quantity(goal, resource, asked).text);
    }
    if (first == NONE && domain->node != NONE && policy_is_on_home(goal->task->memory_policy) &&
        goal->task->mem_kind == MEMORY_DRAM && !inquiry->stock->machine->nodes[domain->node].has_memory) {
        strbuf_add(says, "no memory");
        return CPUS;
    }
    strbuf_add(says, inquiry->now ? " free" : "");
    return first;
}

static bool explain_level(struct inquiry *inquiry, enum policy level, const char *noun)
{
    const berth_machine *machine = inquiry->stock->machine;
    struct clauses clauses = {.noun = noun};
    int blamed = CPUS;

    for (int i = 0; i < domain_count(machine, level); i++) {
        struct domain domain = domain_at(machine, level, i);
        struct strbuf says = {0};

        if (domain.node != NONE && !machine->nodes[domain.node].core_count)
            continue;
        int first = add_shortfalls(inquiry, &domain, &says);
        add_clause(inquiry, &clauses, domain.id, domain.name, &says);
        if (first == NONE)
            return false;
        /* Where the CPUs would fit, the next resource is what stands in the way. */
        blamed = MAX(blamed, first);
    }
    inquiry->resource = key_of(&inquiry->goal, blamed);
    strbuf_add(inquiry->text, "under ");
    add_hard_policies(inquiry, (int)level);
    strbuf_printf(inquiry->text, " one %s has to give it all, but ", noun);
    say_clauses(inquiry, &clauses);
    return true;
}

bool explain_levels(struct inquiry *inquiry)
{
    static const struct {
        enum policy policy;
        const char *noun;
    } levels[] = {
        {POLICY_SINGLE_NODE, "node"},   {POLICY_SINGLE_L3, "L3 cache"},      {POLICY_SINGLE_SOCKET, "socket"},
        {POLICY_SINGLE_GROUP, "group"}, {POLICY_SINGLE_SWITCH, "PCIe tree"},
    };
    const struct task *task = inquiry->goal.task;

    for (size_t i = 0; i < LENGTH(levels); i++)
        if (task_has_policy(task, levels[i].policy) &&
            explain_level(inquiry, levels[i].policy, levels[i].noun))
            return true;
    return task->cpu_policy == POLICY_RESTRICTED && restricted_width(inquiry->stock, &inquiry->goal) == 1 &&
           explain_level(inquiry, POLICY_RESTRICTED, "node");
}
