#include "solver/relation.h"

static berth_job *relate_one(const berth_job *job, anchor_finder *find, const void *context,
                             struct arena *arena)
{
    berth_job *related = job_variant(job, arena);
    struct relation *relations =
        arena_copy(arena, job->spec.relations, (size_t)job->spec.relation_count, sizeof *relations);

    if (!related || !relations)
        return NULL;
    for (int i = 0; i < job->spec.relation_count; i++)
        find(context, &relations[i]);
    related->spec.relations = relations;
    return related;
}

const berth_job *job_relate(const berth_job *job, anchor_finder *find, const void *context,
                            struct arena *arena)
{
    if (!job->spec.relation_count)
        return job;
    berth_job *related = relate_one(job, find, context, arena);
    if (!related || !job->by_model)
        return related;
    related->by_model = arena_array(arena, const berth_job *, job->machine->model_count);
    for (int i = 0; related->by_model && i < job->machine->model_count; i++)
        if (job->by_model[i])
            related->by_model[i] = relate_one(job->by_model[i], find, context, arena);
    return arena->failed ? NULL : related;
}

static void ignore_anchor(const void *context, struct relation *relation)
{
    (void)context;
    relation->state = ANCHOR_IGNORED;
    relation->anchor = NULL;
}

const berth_job *job_without_relations(const berth_job *job, struct arena *arena)
{
    return job_relate(job, ignore_anchor, NULL, arena);
}

static const char *key_of(const struct relation *relation)
{
    return relation->apart ? "apart" : "with";
}

berth_status relations_check(const berth_machine *machine, const struct job_spec *spec, berth_answer **answer,
                             berth_error *error)
{
    berth_status verdict = BERTH_OK;
    berth_error reason;

    for (int i = 0; i < spec->relation_count; i++) {
        const struct relation *relation = &spec->relations[i];

        if (relation->state == ANCHOR_UNKNOWN)
            return fail(error, BERTH_INVALID, "%s: there is no grant called \"%s\"", key_of(relation),
                        relation->grant);
        if (relation->state == ANCHOR_ENDED && !relation->apart)
            verdict = fail(&reason, BERTH_NEVER, "it is to be with %s, which has no grant any more",
                           relation->grant);
        if (relation->state == ANCHOR_WAITS && verdict == BERTH_OK)
            verdict = fail(&reason, BERTH_BUSY, "it is to be %s %s, which is still waiting",
                           relation->apart ? "apart from" : "with", relation->grant);
    }
    return verdict == BERTH_OK ? BERTH_OK : answer_refuse(machine, verdict, reason.message, answer, error);
}

int core_domain(const berth_machine *machine, const struct core *core, enum domain_level level)
{
    if (level == DOMAIN_L3)
        return core->l3;
    return level == DOMAIN_NUMA ? machine->nodes[core->node].id : core->socket;
}

struct idset domains_of(const berth_machine *machine, enum domain_level level, const struct idset *cpus)
{
    struct idset domains = {0};

    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++)
        if (core_overlaps(core, cpus) && core_domain(machine, core, level) != NONE)
            idset_add(&domains, core_domain(machine, core, level));
    return domains;
}

static struct idset cpus_in(const berth_machine *machine, enum domain_level level,
                            const struct idset *domains)
{
    struct idset cpus = {0};

    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++)
        if (core_domain(machine, core, level) != NONE &&
            idset_has(domains, core_domain(machine, core, level)))
            core_add_cpus(core, &cpus);
    return cpus;
}

static struct idset region_cpus(const berth_machine *machine, const struct region *region)
{
    struct idset sockets = {0};

    if (region->level != DOMAIN_SOCKET)
        return cpus_in(machine, region->level, &region->ids);
    idset_foreach (id, &region->ids)
        if (machine_find_socket(machine, id) != NONE)
            idset_add(&sockets, machine_find_socket(machine, id));
    return cpus_in(machine, DOMAIN_SOCKET, &sockets);
}

/* The anchor's own CPUs never count, so a job that fits only in its place is refused for good. */
static void apply_relation(const berth_machine *machine, const struct relation *relation,
                           struct idset *allowed)
{
    const struct placement *anchor = relation->anchor;
    struct idset cpus = {0};

    for (int i = 0; i < anchor->task_count; i++) {
        if (strcmp(placement_host(anchor, i)->name, machine->name) != 0)
            continue;
        idset_unite(&cpus, &anchor->tasks[i].cpus);
        idset_subtract(allowed, &anchor->tasks[i].held);
    }
    const struct idset domains = domains_of(machine, relation->level, &cpus);
    const struct idset near = cpus_in(machine, relation->level, &domains);
    (relation->apart ? idset_subtract : idset_intersect)(allowed, &near);
}

struct idset spec_allowed_cpus(const berth_machine *machine, const struct job_spec *spec)
{
    struct idset allowed = spec->on ? region_cpus(machine, spec->on) : machine->cpus;

    for (int i = 0; i < spec->relation_count; i++)
        if (spec->relations[i].anchor)
            apply_relation(machine, &spec->relations[i], &allowed);
    return allowed;
}

void strbuf_add_relations(struct strbuf *text, const struct job_spec *spec)
{
    size_t start = text->length;

    if (spec->on)
        strbuf_printf(text, "on %s:%s", domain_names[spec->on->level], idset_shortstr(&spec->on->ids).text);
    for (int i = 0; i < spec->relation_count; i++) {
        const struct relation *relation = &spec->relations[i];

        if (!relation->anchor)
            continue;
        strbuf_separate(text, start, " and ");
        strbuf_printf(text, "%s %s:%s", key_of(relation), relation->grant, domain_names[relation->level]);
    }
}
