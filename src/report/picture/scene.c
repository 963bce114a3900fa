#include "report/picture/scene.h"

#include <stdio.h>

#include "report/picture/svg.h"
#include "util/hostlist.h"

enum { MAX_HOSTS_DRAWN = 16, MAX_HOSTS_NAMED = 64 };

const char *scene_printf(struct scene *scene, const char *format, ...)
{
    char line[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    const char *kept = arena_string(&scene->arena, line);
    return kept ? kept : "";
}

bool view_has_task(const struct view *view, const struct tenant *tenant, int task)
{
    return !view->in_cluster || placement_host(tenant->placement, task) == view->machine;
}

bool memory_is_remote(const berth_machine *machine, const struct task_alloc *part, int node)
{
    for (int home = 0; home < machine->node_count; home++)
        if (idset_has(&part->home, machine->nodes[home].id) && machine_serves(machine, node, home))
            return false;
    return !idset_is_empty(&part->home);
}

/* Those of the map in text, and past its last, two or more. */
static void name_by_letters(int number, char *letters)
{
    int base = (int)strlen(grant_letters);
    int length = 1;

    for (int rest = number; rest >= base; rest = rest / base - 1)
        length++;
    for (; length--; number = number / base - 1)
        letters[length] = grant_letters[number % base];
}

/* The first colour is kept for the plan. */
static void add_tenant(struct scene *scene, const struct grant *grant, bool planned)
{
    struct tenant *tenant = &scene->tenants[scene->tenant_count];

    *tenant = (struct tenant){
        .grant = grant,
        .placement = &grant->placement,
        .name = planned ? "this plan" : grant->name,
        .colour = planned ? 0 : 1 + scene->tenant_count % (COLOURS - 1),
        .planned = planned,
    };
    name_by_letters(scene->tenant_count++, tenant->letters);
}

static void hold_all(struct view *view, const struct tenant *tenant)
{
    const struct holding holding = {.tenant = tenant, .idle = true};

    idset_foreach (cpu, &view->machine->cpus)
        if (!view->cpus[cpu].tenant && !idset_has(&view->machine->reserved_cpus, cpu))
            view->cpus[cpu] = holding;
    for (int device = 0; device < view->machine->device_count; device++)
        if (!view->devices[device].tenant)
            view->devices[device] = holding;
}

static void hold_task(struct view *view, const struct tenant *tenant, int task)
{
    const struct task_alloc *part = &tenant->placement->tasks[task];

    if (tenant->placement->whole_host)
        hold_all(view, tenant);
    idset_foreach (cpu, &part->held)
        if (idset_has(&view->machine->cpus, cpu))
            view->cpus[cpu] = (struct holding){tenant, task, !idset_has(&part->cpus, cpu), false};
    for (const struct granted_device *one = part->devices; one < part->devices + part->device_count; one++) {
        int device = granted_device_find(view->machine, one);

        if (device != NONE)
            view->devices[device] = (struct holding){tenant, task, false, one->locality_known && !one->local};
    }
}

/* What the tenant has on this host, or NULL. */
static const struct placement *piece_on(const struct view *view, const struct tenant *tenant)
{
    for (int i = 0; i < tenant->placement->host_count; i++)
        if (tenant->placement->hosts[i].machine == view->machine)
            return &tenant->placement->hosts[i];
    return view_has_task(view, tenant, 0) ? tenant->placement : NULL;
}

/* `usage` lacks the plan, and is NULL for an empty host. */
static void fill_view(struct scene *scene, struct view *view, const struct host_usage *usage)
{
    int last_cpu = 0;

    idset_foreach (cpu, &view->machine->cpus)
        last_cpu = cpu;
    view->cpus = arena_array(&scene->arena, struct holding, last_cpu + 1);
    view->devices = arena_array(&scene->arena, struct holding, view->machine->device_count);
    bool ready = usage ? usage_copy(&view->usage, usage, &scene->arena)
                       : usage_init(&view->usage, view->machine, NULL, &scene->arena);
    for (int i = 0; i < scene->tenant_count && ready && !scene->arena.failed; i++) {
        const struct tenant *tenant = &scene->tenants[i];

        if (tenant->planned && piece_on(view, tenant))
            usage_book(&view->usage, piece_on(view, tenant));
        for (int task = 0; task < tenant->placement->task_count; task++)
            if (view_has_task(view, tenant, task))
                hold_task(view, tenant, task);
    }
}

static void add_hosts(struct scene *scene, const berth_machine *host, const struct strings *names,
                      bool folded)
{
    struct strbuf list = {0};

    if (scene->view_count == MAX_HOSTS_NAMED) {
        scene->hosts_left_out += names->count;
        return;
    }
    strbuf_add_hostlist(&list, names);
    struct view *view = &scene->views[scene->view_count++];
    *view = (struct view){
        .machine = host, .name = arena_take(&scene->arena, &list), .hosts = names->count, .in_cluster = true};
    view->folded = folded || scene->view_count > MAX_HOSTS_DRAWN;
    if (!view->folded)
        fill_view(scene, view, NULL);
}

/* First the hosts that the plan uses, and then one for each run of like hosts. */
static void compose_cluster(struct scene *scene, const struct placement *placement)
{
    const berth_machine *cluster = scene->machine;
    bool *used = arena_array(&scene->arena, bool, cluster->host_count);
    struct strings names = {0};

    for (int task = 0; used && placement && task < placement->task_count; task++) {
        const berth_machine *host = placement_host(placement, task);
        const char *name = host->name;

        if (!used[host->index])
            add_hosts(scene, host, &(struct strings){&name, 1}, false);
        used[host->index] = true;
    }
    for (int i = 0; used && i < cluster->host_count; i++) {
        const berth_machine *host = cluster->hosts[i];

        if (!used[i])
            strings_add(&scene->arena, &names, host->name);
        if (names.count &&
            (i + 1 == cluster->host_count || cluster->hosts[i + 1]->host_class != host->host_class)) {
            add_hosts(scene, cluster->hosts[host->host_class], &names, placement != NULL);
            names = (struct strings){0};
        }
    }
}

static void add_subtitles(struct scene *scene, const berth_snapshot *snapshot)
{
    struct strbuf line = {0};

    strbuf_add_census(&line, scene->machine);
    strings_add(&scene->arena, &scene->subtitles, arena_take(&scene->arena, &line));
    /* A picture of a file with no grants is the same wherever it is drawn. */
    if (snapshot && (snapshot->count || scene->machine->origin == ORIGIN_LIVE))
        strings_add(&scene->arena, &scene->subtitles,
                    scene_printf(scene, "ledger: %s", snapshot->place.description));
    if (snapshot && drains_matter(snapshot->usage->drains, scene->machine)) {
        strbuf_add(&line, "drained: ");
        strbuf_add_drains(&line, snapshot->usage->drains, scene->machine);
        strings_add(&scene->arena, &scene->subtitles, arena_take(&scene->arena, &line));
    }
}

void scene_compose(struct scene *scene, const berth_machine *machine, const berth_snapshot *snapshot,
                   const berth_answer *plan)
{
    const struct placement *placement = plan && plan->status == BERTH_OK ? &plan->grant.placement : NULL;
    int grants = snapshot ? snapshot->count : 0;

    *scene = (struct scene){.machine = machine, .refusal = placement ? NULL : plan};
    scene->tenants = arena_array(&scene->arena, struct tenant, grants + 1);
    scene->views = arena_array(&scene->arena, struct view, MAX_HOSTS_NAMED);
    if (!scene->tenants || !scene->views)
        return;
    scene->title = plan ? scene_printf(scene, "%s on %s", placement ? "Placed" : "Refused", machine->name)
                        : machine->name;
    add_subtitles(scene, snapshot);
    for (int i = 0; i < grants; i++)
        add_tenant(scene, &snapshot->grants[i], false);
    if (placement)
        add_tenant(scene, &plan->grant, true);
    if (!snapshot) {
        compose_cluster(scene, placement);
        return;
    }
    scene->views[scene->view_count++] = (struct view){.machine = machine, .name = machine->name, .hosts = 1};
    fill_view(scene, scene->views, snapshot->usage);
}

void scene_add_findings(struct scene *scene, const struct findings *findings)
{
    scene->audited = true;
    scene->title = scene_printf(scene, "Audit of %s", scene->machine->name);
    scene->remarks = arena_array(&scene->arena, struct remark, findings->count);
    for (int i = 0; scene->remarks && i < findings->count; i++) {
        const struct finding *finding = &findings->item[i];

        scene->remarks[scene->remark_count++] = (struct remark){
            finding_verdict(finding), finding->text, finding->grant, finding->cpus, finding->nodes};
    }
}
