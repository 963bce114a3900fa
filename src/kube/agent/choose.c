#include "kube/agent/choose.h"

#include <string.h>

#include "kube/plan.h"
#include "place/pod.h"

static bool has_grant(const struct agent *agent, const char *uid)
{
    for (int i = 0; i < agent->snapshot.count; i++)
        if (agent->snapshot.entries[i].grant->pod && strcmp(agent->snapshot.entries[i].grant->pod, uid) == 0)
            return true;
    return false;
}

/*
 * What is free, less the plans of other pods. Should two plans overlap, the older pod's stands. Their devices
 * are left free, since the kubelet may have given those very ones to this pod.
 */
static bool find_room(struct admission *admission, bool older_only, struct vacancy *room)
{
    const struct agent *agent = admission->agent;
    const char *created = object_string(admission->entry, "created", NULL);
    const char *own = admission->resident->pod;
    const json_t *entry;
    const char *uid;

    struct drains *drains = arena_new(&admission->request.arena, struct drains);
    if (!drains || !vacancy_copy(room, &agent->snapshot.vacancy, &admission->request.arena))
        return false;
    /* The kubelet knows of no drain, and would pick the same device at every try. */
    *drains = (struct drains){.cpus = room->drains->cpus, .nodes = room->drains->nodes};
    room->drains = drains;
    json_object_foreach (agent->roster, uid, entry) {
        int age = strcmp(object_string(entry, "created", NULL), created);

        if (strcmp(uid, own) == 0 || json_is_true(json_object_get(entry, "ending")) ||
            has_grant(agent, uid) || (older_only && (age ? age : strcmp(uid, own)) > 0))
            continue;
        berth_answer *plan =
            plan_check(room->machine, json_object_get(entry, "pod"), object_string(entry, "plan", NULL));
        for (int i = 0; plan && i < plan->part_count; i++)
            plan->parts[i].device_count = 0;
        if (plan)
            vacancy_book(room, plan);
        berth_answer_free(plan);
    }
    return true;
}

/* Leaves `answer` NULL if the pod does not fit within the plan. */
static berth_status place_within(struct admission *admission, const struct vacancy *room,
                                 const berth_answer *plan, berth_error *error)
{
    TRY(place_pod(room, &admission->request, plan, admission->name, POD_KUBELET_PICKS, &admission->answer,
                  error));
    if (admission->answer->status != BERTH_OK) {
        berth_answer_free(admission->answer);
        admission->answer = NULL;
    }
    return BERTH_OK;
}

static const struct resident *find_running(const struct admission *admission, const char *container)
{
    const struct resident *resident = admission->agent->residents;

    while (resident &&
           (strcmp(resident->pod, admission->resident->pod) != 0 || strcmp(resident->name, container) != 0))
        resident = resident->next;
    return resident;
}

/* Fills in the cores and nodes that its containers are pinned to. False if any of them is not. */
static bool find_pinning(struct admission *admission, struct part *part)
{
    const berth_machine *machine = admission->agent->hardware.machine;
    const struct pod *pod = admission->request.pod;
    struct idset ids;

    for (const struct container *container = pod->containers;
         container < pod->containers + pod->container_count; container++) {
        const struct resident *running = find_running(admission, container->name);
        int64_t cpus = container->needs.of[POD_CPUS];

        if (running && cpus && !(idset_parse(running->cpus, &ids) && idset_count(&ids) == cpus))
            return false;
        if (running && cpus)
            idset_unite(&part->cpus, &ids);
        if (running && idset_parse(running->mems, &ids))
            idset_unite(&part->bound, &ids);
    }
    for (int i = 0; i < machine->core_count; i++)
        if (core_overlaps(&machine->cores[i], &part->cpus))
            core_add_cpus(&machine->cores[i], &part->held);
    for (const struct node *node = machine->nodes; node < machine->nodes + machine->node_count; node++)
        for (int pool = 0; pool < machine->pool_count &&
                           (idset_is_empty(&part->bound) || idset_has(&part->bound, node->id));
             pool++)
            part_add_share(&admission->request.arena, part,
                           (struct share){node->id, machine_huge_page_size(machine, pool),
                                          node->capacity[pool] * (pool == ORDINARY ? BASE_PAGE : 1)});
    return !idset_is_empty(&part->cpus) || !idset_is_empty(&part->bound);
}

/* Another allocator may have dealt the same CPUs out in another way. That stands, if it stands for all
 * containers. */
static void keep_dealing(const struct admission *admission, berth_answer *grant)
{
    const struct pod *pod = admission->request.pod;
    struct idset taken = {0};
    struct idset cpus;

    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < grant->seat_count; i++) {
            struct seat *seat = &grant->seats[i];
            const struct resident *running = find_running(admission, seat->container);

            if (!*seat->cpus || pod->containers[i].role == ROLE_INIT)
                continue;
            if (!running || !idset_parse(running->cpus, &cpus) ||
                !idset_within(&cpus, &grant->parts[seat->task].cpus) ||
                (!pass && idset_overlaps(&cpus, &taken)))
                return;
            idset_unite(&taken, &cpus);
            seat->cpus = pass ? idset_string(&grant->arena, &cpus) : seat->cpus;
        }
    }
}

/* A drain keeps off only what is new. */
static berth_status stay_in_place(struct admission *admission, berth_error *error)
{
    static const struct drains none;
    struct vacancy room = admission->agent->snapshot.vacancy;
    struct part part = {0};
    const berth_answer pinning = {.parts = &part, .part_count = 1};

    room.drains = &none;
    if (!find_pinning(admission, &part))
        return BERTH_OK;
    TRY(place_within(admission, &room, &pinning, error));
    if (admission->answer)
        keep_dealing(admission, admission->answer);
    return admission->answer && admission->answer->arena.failed ? fail_memory(error) : BERTH_OK;
}

static int64_t device_distances(const berth_answer *grant)
{
    int64_t sum = 0;

    for (int i = 0; i < grant->part_count; i++)
        for (int j = 0; j < grant->parts[i].device_count; j++)
            sum += grant->parts[i].devices[j].distance;
    return sum;
}

/* The plan is left only where it has to be, or to follow a device: the scheduler may be giving away the rest
 * right now. */
static berth_status place_by_plan(struct admission *admission, const berth_answer *plan, berth_error *error)
{
    struct vacancy room;
    berth_answer *free_choice;

    if (plan && !find_room(admission, true, &room))
        return fail_memory(error);
    if (plan)
        TRY(place_within(admission, &room, plan, error));
    berth_answer *planned = admission->answer;
    if (plan && planned && device_distances(planned) <= device_distances(plan))
        return BERTH_OK;
    if (!find_room(admission, false, &room))
        return fail_memory(error);
    TRY(place_pod(&room, &admission->request, NULL, admission->name, POD_KUBELET_PICKS, &free_choice, error));
    bool moves = !planned || (free_choice->status == BERTH_OK &&
                              score_compare(&free_choice->score, &planned->score, STEP_SPREAD) < 0);
    berth_answer_free(moves ? planned : free_choice);
    admission->answer = moves ? free_choice : planned;
    admission->off_plan = plan && moves;
    return BERTH_OK;
}

berth_status choose_placement(struct admission *admission, berth_error *error)
{
    const berth_machine *machine = admission->agent->hardware.machine;

    if (admission->occasion != FOR_CREATION)
        TRY(stay_in_place(admission, error));
    if (admission->answer || admission->occasion == WHERE_IT_RUNS)
        return BERTH_OK;
    berth_answer *plan =
        plan_read(machine, object_string(admission->entry, "plan", NULL), admission->resident->pod);
    berth_status status = place_by_plan(admission, plan, error);
    berth_answer_free(plan);
    return status;
}
