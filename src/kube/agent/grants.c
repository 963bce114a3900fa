/* Pods in the ledger. */
#include <string.h>

#include "kube/agent/choose.h"
#include "ledger/history.h"
#include "ledger/managed.h"
#include "ledger/queue.h"
#include "ledger/sql.h"

static berth_status read_ledger(struct agent *agent, berth_error *error)
{
    snapshot_free(&agent->snapshot);
    berth_status status = snapshot_read(agent->ledger, &agent->snapshot, error);
    agent->has_snapshot = status == BERTH_OK;
    return status;
}

berth_status agent_look(struct agent *agent, berth_error *error)
{
    berth_machine *earlier;

    /* The last machine that could be loaded is better than none. */
    if (hardware_refresh(&agent->hardware, agent->options, &earlier, error) != BERTH_OK)
        agent_complain(agent, error->message);
    agent->ledger->machine = agent->hardware.machine;
    berth_status status = read_ledger(agent, error);
    berth_machine_free(earlier);
    return status;
}

/* Whether the pod has any grant goes to `placed`. */
static const struct seat *find_seat(const struct agent *agent, const struct resident *resident,
                                    const berth_answer **grant, bool *placed)
{
    for (int i = 0; i < agent->snapshot.count; i++) {
        *grant = agent->snapshot.entries[i].grant;
        if (!answer_is_pods(*grant) || strcmp((*grant)->pod, resident->pod) != 0)
            continue;
        *placed = true;
        for (const struct seat *seat = (*grant)->seats; seat < (*grant)->seats + (*grant)->seat_count; seat++)
            if (strcmp(seat->container, resident->name) == 0)
                return seat;
    }
    return NULL;
}

const struct seat *seat_find(const struct agent *agent, const struct resident *resident,
                             const berth_answer **grant)
{
    const berth_answer *unwanted;
    bool placed;

    return find_seat(agent, resident, grant ? grant : &unwanted, &placed);
}

/* A pod that is deleted by force may linger beside its successor of the same name. */
static const char *name_grant(struct admission *admission)
{
    const struct pod *pod = admission->request.pod;
    struct arena *arena = &admission->request.arena;
    const char *name =
        arena_printf(arena, "%.63s/%.100s%s%.63s", pod->space ? pod->space : "", pod->name ? pod->name : "",
                     admission->entry ? "" : "/", admission->entry ? "" : admission->resident->name);

    return name && snapshot_find(&admission->agent->snapshot, name)
               ? arena_printf(arena, "%s#%.20s", name, pod->uid)
               : name;
}

static berth_status choose(struct admission *admission, berth_error *error)
{
    struct agent *agent = admission->agent;

    berth_answer_free(admission->answer);
    admission->answer = NULL;
    snapshot_free(&agent->snapshot);
    TRY(snapshot_load(agent->ledger, true, &agent->snapshot, error));
    admission->name = name_grant(admission);
    if (admission->request.arena.failed)
        return fail_memory(error);
    return choose_placement(admission, error);
}

static bool is_in_use(const struct agent *agent, const berth_answer *grant)
{
    const berth_answer *its;

    for (const struct resident *resident = agent->residents; resident; resident = resident->next)
        if (seat_find(agent, resident, &its) && its == grant)
            return true;
    return false;
}

/*
 * Without the Pod, an init container that is done looks like one that will restart. Its grant goes only if a
 * later container needs the room; if that is refused all the same, the transaction brings it back.
 */
static berth_status succeed_siblings(struct admission *admission, berth_error *error)
{
    const struct agent *agent = admission->agent;
    bool retired = false;

    for (int i = 0; i < agent->snapshot.count; i++) {
        const berth_answer *grant = agent->snapshot.entries[i].grant;

        if (!answer_is_pods(grant) || strcmp(grant->pod, admission->resident->pod) != 0 ||
            is_in_use(agent, grant))
            continue;
        TRY(history_retire(agent->ledger, grant, error));
        retired = true;
    }
    return retired ? choose(admission, error) : BERTH_OK;
}

static berth_status choose_and_record(struct admission *admission, json_t *trimmed, berth_error *error)
{
    struct agent *agent = admission->agent;

    TRY(choose(admission, error));
    if (!admission->entry && admission->answer && admission->answer->status == BERTH_BUSY)
        TRY(succeed_siblings(admission, error));
    if (admission->answer && admission->answer->status != BERTH_OK)
        return fail(error, admission->answer->status, "%s", admission->answer->reason);
    return admission->answer ? ledger_record_pod(agent->ledger, admission->answer, trimmed, error) : BERTH_OK;
}

static berth_status grant_pod(struct admission *admission, json_t *trimmed, berth_error *error)
{
    struct agent *agent = admission->agent;

    TRY(sql_begin(agent->ledger, TRANSACTION_WRITE, error));
    berth_status status = sql_end(agent->ledger, choose_and_record(admission, trimmed, error), error);
    berth_status looked = read_ledger(agent, status == BERTH_OK ? error : NULL);
    return status == BERTH_OK ? looked : status;
}

static berth_status consider(struct admission *admission, struct resident *resident, bool placed,
                             berth_error *error)
{
    struct agent *agent = admission->agent;
    json_t *trimmed = admission->entry ? json_object_get(admission->entry, "pod") : resident->stand_in;
    bool unknown = !admission->entry && !placed && agent->api && !resident->is_static;
    struct pod *pod;

    resident->left_alone = unknown;
    TRY(pod_object_request(trimmed, &admission->request, &pod, error));
    if (!pod_needs_grant(pod) && !(unknown && resident_may_take_huge_pages(resident))) {
        /* The runtime need not know of huge pages, so only the Pod can rule them out. */
        resident->needs_nothing = !unknown;
        resident->left_alone = false;
        return BERTH_OK;
    }
    if (unknown)
        return fail(error, BERTH_FAILED, "cannot get the pod from the API server");
    records_teach_pod(&agent->hardware.records, pod, &admission->request.arena);
    return grant_pod(admission, trimmed, error);
}

berth_status admit(struct agent *agent, struct resident *resident, enum occasion occasion, berth_error *error)
{
    const berth_answer *grant;
    bool placed = false;

    if (resident->needs_nothing || find_seat(agent, resident, &grant, &placed))
        return BERTH_OK;
    json_t *entry = roster_find(agent, resident, occasion == FOR_CREATION && !placed);
    /* A container that its pod's grant lacks is ephemeral, or the pod is being placed piece by piece. */
    struct admission admission = {
        .agent = agent, .resident = resident, .occasion = occasion, .entry = placed ? NULL : entry};
    if (placed && entry && !resident->is_static) {
        resident->needs_nothing = true;
        return BERTH_OK;
    }
    berth_status status = consider(&admission, resident, placed, error);
    if (status == BERTH_OK && admission.answer) {
        agent->tallies[TALLY_PLACED]++;
        agent->tallies[TALLY_MOVED] += admission.off_plan;
        announce_grant(agent, entry, admission.answer);
    } else if (status != BERTH_OK && occasion != WHERE_IT_RUNS) {
        agent->tallies[TALLY_REFUSED] += occasion == FOR_CREATION;
        announce_refusal(agent, entry, resident, error->message);
    }
    berth_answer_free(admission.answer);
    arena_free(&admission.request.arena);
    return status;
}

static bool is_over(const struct agent *agent, const char *uid)
{
    const json_t *entry = json_object_get(agent->roster, uid);
    for (const struct resident *resident = agent->residents; resident; resident = resident->next)
        if (strcmp(resident->pod, uid) == 0)
            return false;
    /* A mirror may outlast its static pod for good, if that pod was the API server. */
    if (strcmp(object_string(entry, "api_uid", NULL), uid) == 0)
        return json_is_true(json_object_get(entry, "ending"));
    /* Where the API server cannot tell, a pod lasts as long as its sandbox. */
    return !sandbox_exists(agent, uid, agent->listed);
}

berth_status release_grant(struct agent *agent, const berth_answer *grant, berth_error *error)
{
    TRY(sql_begin(agent->ledger, TRANSACTION_WRITE, error));
    TRY(sql_end(agent->ledger, history_retire(agent->ledger, grant, error), error));
    queue_announce(agent->ledger);
    return BERTH_OK;
}

berth_status release_ended(struct agent *agent, berth_error *error)
{
    berth_status status = BERTH_OK;
    bool released = false;

    for (int i = 0; i < agent->snapshot.count && status == BERTH_OK; i++) {
        const berth_answer *grant = agent->snapshot.entries[i].grant;

        if (!answer_is_pods(grant) || !is_over(agent, grant->pod))
            continue;
        status = release_grant(agent, grant, error);
        released = true;
    }
    return released && status == BERTH_OK ? read_ledger(agent, error) : status;
}
