#include "model/alloc/answer.h"

berth_answer *answer_new(const berth_machine *machine)
{
    berth_answer *answer = calloc(1, sizeof *answer);

    if (answer)
        answer->grant.placement.machine = answer->refusal.machine = machine;
    return answer;
}

void berth_answer_free(berth_answer *answer)
{
    if (!answer)
        return;
    placement_free(&answer->grant.placement);
    arena_free(&answer->refusal.arena);
    free(answer);
}

void answer_replace(berth_answer **answer, berth_answer *other)
{
    berth_answer_free(*answer);
    *answer = other;
}

berth_status answer_refuse(const berth_machine *machine, berth_status status, const char *reason,
                           berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *refused = answer_new(machine);

    *answer = NULL;
    if (!refused || !(refused->refusal.reason = arena_string(&refused->refusal.arena, reason)))
        return fail_memory(error);
    refused->status = status;
    *answer = TAKE(refused);
    return BERTH_OK;
}

berth_status answer_from_grant(const struct grant *grant, berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *copy = answer_new(grant->placement.machine);

    *answer = NULL;
    if (!copy || !grant_copy(&copy->grant, grant))
        return fail_memory(error);
    *answer = TAKE(copy);
    return BERTH_OK;
}

static bool answer_ran_out_of_memory(const berth_answer *answer)
{
    return answer->grant.placement.arena.failed || answer->refusal.arena.failed;
}

berth_status answer_hand_over(berth_answer **finished, berth_answer **answer, berth_error *error)
{
    if (answer_ran_out_of_memory(*finished))
        return fail_memory(error);
    *answer = TAKE(*finished);
    return BERTH_OK;
}

berth_status answer_set_name(berth_answer *answer, const char *name, berth_error *error)
{
    if (answer->status == BERTH_OK)
        answer->grant.name = arena_string(&answer->grant.placement.arena, name);
    else
        answer->refusal.name = arena_string(&answer->refusal.arena, name);
    return answer_ran_out_of_memory(answer) ? fail_memory(error) : BERTH_OK;
}

const char *status_name(berth_status status)
{
    static const char *const names[] = {[BERTH_OK] = "placed",
                                        [BERTH_BUSY] = "busy",
                                        [BERTH_NEVER] = "never",
                                        [BERTH_UNDECIDED] = "undecided"};

    return (size_t)status < LENGTH(names) ? names[status] : "error";
}

static berth_status check_changeable(const berth_answer *answer, berth_error *error)
{
    if (answer->status != BERTH_OK || answer->grant.kind != BERTH_GRANT_NONE ||
        answer->grant.placement.host_count)
        return fail(error, BERTH_INVALID, "expected a placement on one host that no ledger has booked");
    return BERTH_OK;
}

berth_status berth_answer_hold_cpus(berth_answer *answer, const int *cpus, size_t count, berth_error *error)
{
    struct placement *placement = &answer->grant.placement;
    struct idset held = placement_held_cpus(placement);
    struct idset idle = idset_from_array(cpus, count);

    TRY(check_changeable(answer, error));
    if (!idset_within(&idle, &placement->machine->cpus))
        return fail(error, BERTH_INVALID, "%s lacks some of %s", placement->machine->name,
                    idset_named("CPU", &idle).text);
    idset_subtract(&idle, &held);
    idset_unite(&placement->tasks->held, &idle);
    return BERTH_OK;
}

berth_status berth_answer_add_note(berth_answer *answer, const char *note, berth_error *error)
{
    struct placement *placement = &answer->grant.placement;

    TRY(check_changeable(answer, error));
    strings_add(&placement->arena, &placement->notes, arena_shown(&placement->arena, note));
    return placement->arena.failed ? fail_memory(error) : BERTH_OK;
}
