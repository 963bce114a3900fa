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

bool view_has_task(const struct host_view *view, const struct drawn_grant *holder, int task)
{
    return !view->in_cluster || placement_host(holder->placement, task) == view->machine;
}

bool memory_is_remote(const berth_machine *machine, const struct task_alloc *alloc, int node)
{
    for (int home = 0; home < machine->node_count; home++)
        if (idset_has(&alloc->home, machine->nodes[home].id) && machine_serves(machine, node, home))
            return false;
    return !idset_is_empty(&alloc->home);
}

/* The letters of the text map, and after its last letter, combinations of two or more. */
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
static void add_holder(struct scene *scene, const struct grant *grant, bool planned)
{
    struct drawn_grant *holder = &scene->holders[scene->holder_count];

    *holder = (struct drawn_grant){
        .grant = grant,
        .placement = &grant->placement,
        .name = planned ? "this plan" : grant->name,
        .colour = planned ? 0 : 1 + scene->holder_count % (COLOURS - 1),
        .planned = planned,
    };
    name_by_letters(scene->holder_count++, holder->letters);
}

static void hold_all(struct host_view *view, const struct drawn_grant *holder)
{
    const struct occupancy occupancy = {.holder = holder, .idle = true};

    idset_foreach (cpu, &view->machine->cpus)
        if (!view->cpus[cpu].holder && !idset_has(&view->machine->reserved_cpus, cpu))
            view->cpus[cpu] = occupancy;
    for (int device = 0; device < view->machine->device_count; device++)
        if (!view->devices[device].holder)
            view->devices[device] = occupancy;
}

static void hold_task(struct host_view *view, const struct drawn_grant *holder, int task)
{
    const struct task_alloc *alloc = &holder->placement->tasks[task];

    if (holder->placement->whole_host)
        hold_all(view, holder);
    idset_foreach (cpu, &alloc->held)
        if (idset_has(&view->machine->cpus, cpu))
            view->cpus[cpu] = (struct occupancy){holder, task, !idset_has(&alloc->cpus, cpu), false};
    for (const struct granted_device *one = alloc->devices; one < alloc->devices + alloc->device_count;
         one++) {
        int device = granted_device_find(view->machine, one);

        if (device != NONE)
            view->devices[device] =
                (struct occupancy){holder, task, false, one->locality_known && !one->local};
    }
}

/* What the holder has on this host, or NULL. */
static const struct placement *placement_on(const struct host_view *view, const struct drawn_grant *holder)
{
    for (int i = 0; i < holder->placement->host_count; i++)
        if (holder->placement->hosts[i].machine == view->machine)
            return &holder->placement->hosts[i];
    return view_has_task(view, holder, 0) ? holder->placement : NULL;
}

/* `usage` lacks the plan, and is NULL for an empty host. */
static void fill_view(struct scene *scene, struct host_view *view, const struct host_usage *usage)
{
    int last_cpu = 0;

    idset_foreach (cpu, &view->machine->cpus)
        last_cpu = cpu;
    view->cpus = arena_array(&scene->arena, struct occupancy, last_cpu + 1);
    view->devices = arena_array(&scene->arena, struct occupancy, view->machine->device_count);
    bool ready = usage ? usage_copy(&view->usage, usage, &scene->arena)
                       : usage_init(&view->usage, view->machine, NULL, &scene->arena);
    for (int i = 0; i < scene->holder_count && ready && !scene->arena.failed; i++) {
        const struct drawn_grant *holder = &scene->holders[i];

        if (holder->planned && placement_on(view, holder))
            usage_book(&view->usage, placement_on(view, holder));
        for (int task = 0; task < holder->placement->task_count; task++)
            if (view_has_task(view, holder, task))
                hold_task(view, holder, task);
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
    struct host_view *view = &scene->views[scene->view_count++];
    *view = (struct host_view){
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

    strbuf_add_hardware_summary(&line, scene->machine);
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
    scene->holders = arena_array(&scene->arena, struct drawn_grant, grants + 1);
    scene->views = arena_array(&scene->arena, struct host_view, MAX_HOSTS_NAMED);
    if (!scene->holders || !scene->views)
        return;
    scene->title = plan ? scene_printf(scene, "%s on %s", placement ? "Placed" : "Refused", machine->name)
                        : machine->name;
    add_subtitles(scene, snapshot);
    for (int i = 0; i < grants; i++)
        add_holder(scene, &snapshot->grants[i], false);
    if (placement)
        add_holder(scene, &plan->grant, true);
    if (!snapshot) {
        compose_cluster(scene, placement);
        return;
    }
    scene->views[scene->view_count++] =
        (struct host_view){.machine = machine, .name = machine->name, .hosts = 1};
    fill_view(scene, scene->views, snapshot->usage);
}

void scene_add_findings(struct scene *scene, const struct findings *findings)
{
    scene->audited = true;
    scene->title = scene_printf(scene, "Audit of %s", scene->machine->name);
    scene->findings = arena_array(&scene->arena, struct drawn_finding, findings->count);
    for (int i = 0; scene->findings && i < findings->count; i++) {
        const struct finding *finding = &findings->item[i];

        scene->findings[scene->finding_count++] = (struct drawn_finding){
            finding_verdict(finding), finding->text, finding->grant, finding->cpus, finding->nodes};
    }
}
