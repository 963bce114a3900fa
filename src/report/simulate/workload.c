#include "report/simulate/workload.h"

#include "solver/cluster/cluster.h"
#include "util/doc/json.h"

void workload_free(struct workload *workload)
{
    json_decref(workload->kinds);
    arena_free(&workload->arena);
}

struct job_arrival *workload_add(struct workload *workload)
{
    struct job_arrival *grown =
        arena_grow(&workload->arena, workload->arrivals, workload->count, sizeof *grown);

    if (!grown)
        return NULL;
    workload->arrivals = grown;
    return &grown[workload->count++];
}

/* Recurses, because each of a job's tasks can have policies too. */
static void drop_policies(json_t *json)
{
    const char *key;
    json_t *value;
    void *next;

    for (size_t i = 0; i < json_array_size(json); i++)
        drop_policies(json_array_get(json, i));
    json_object_foreach_safe (json, next, key, value) {
        if (word_is(key, "policy"))
            json_object_del(json, key);
        else
            drop_policies(value);
    }
}

berth_status workload_request(json_t *kind, const berth_request *flags, const char *policies,
                              berth_request *request, berth_error *error)
{
    TRY(request_derive(flags, request, error));
    if (!policies)
        return doc_from_json(&request->arena, "the workload", 0, kind, &request->document, error);
    json_auto_t *changed = json_deep_copy(kind);
    drop_policies(changed);
    json_put(&changed, "policy", json_string(policies));
    return changed ? doc_from_json(&request->arena, "--compare", 0, changed, &request->document, error)
                   : fail_memory(error);
}

int state_cores(const berth_state *state)
{
    int cores = 0;

    for (int host = 0; host < state->count; host++) {
        const berth_machine *machine = state->hosts[host].machine;

        for (int i = 0; i < machine->core_count; i++)
            cores += core_is_grantable(machine, &machine->cores[i]);
    }
    return cores;
}

int placement_cores(const struct placement *placement, bool with_idle)
{
    int cores = 0;

    for (int task = 0; task < placement->task_count; task++) {
        const berth_machine *machine = placement_host(placement, task);

        for (int i = 0; i < machine->core_count; i++)
            cores += core_overlaps(&machine->cores[i],
                                   with_idle ? &placement->tasks[task].held : &placement->tasks[task].cpus);
    }
    return cores;
}

berth_status plan_cores(const berth_state *idle, const berth_request *request, int *cores,
                        struct shortstr *reason, berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *plan = NULL;

    TRY(state_place_request(idle, request, 0, &plan, error));
    *cores = plan->status == BERTH_OK ? placement_cores(&plan->grant.placement, true) : 0;
    if (reason)
        word_escape(plan->refusal.reason ? plan->refusal.reason : "", reason->text, sizeof reason->text);
    return BERTH_OK;
}
