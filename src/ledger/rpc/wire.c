#include "ledger/rpc/wire.h"

#include <stdio.h>

#include "util/doc/json.h"

static const char *read_string(struct arena *arena, const json_t *object, const char *key)
{
    return arena_string(arena, json_string_value(json_object_get(object, key)));
}

static int64_t read_number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

void wire_read_strings(struct arena *arena, const json_t *json, struct strings *strings)
{
    const json_t *item;
    size_t index;

    json_array_foreach (json, index, item)
        if (json_is_string(item))
            strings_add(arena, strings, json_string_value(item));
}

/* ---- Grants ---- */

/* The facts of a grant that its JSON answer lacks, but for the token. */
static void put_ownership(json_t **json, const struct grant *grant)
{
    json_put(json, "kind", json_integer(grant->kind));
    json_put(json, "uid", json_integer(grant->uid));
    json_put(json, "created", json_integer(grant->created));
    json_put(json, "command", json_string_or_null(grant->command));
    json_put(json, "leftovers", json_boolean(grant->leftovers));
    json_put(json, "problems", json_strings(&grant->problems));
    json_put(json, "moving", json_boolean(grant->previous));
    json_put(json, "cpu_offset", json_integer(grant->cpu_offset));
    json_put(json, "mark", json_integer(grant->mark));
}

static berth_status read_ownership(const json_t *json, struct grant *grant, berth_error *error)
{
    struct arena *arena = &grant->placement.arena;

    grant->kind = (berth_grant_kind)MIN(MAX(read_number(json, "kind"), 0), BERTH_GRANT_SLURM);
    grant->uid = (uid_t)read_number(json, "uid");
    grant->created = read_number(json, "created");
    grant->command = read_string(arena, json, "command");
    grant->leftovers = json_is_true(json_object_get(json, "leftovers"));
    grant->previous = json_is_true(json_object_get(json, "moving")) ? "" : NULL;
    grant->cpu_offset = read_number(json, "cpu_offset");
    grant->mark = read_number(json, "mark");
    wire_read_strings(arena, json_object_get(json, "problems"), &grant->problems);
    return arena->failed ? fail_memory(error) : BERTH_OK;
}

static json_t *write_grant(const struct grant *grant)
{
    json_t *json = json_pack("{so}", "answer", grant_to_json(grant));

    put_ownership(&json, grant);
    return json;
}

static berth_status read_grant(const berth_machine *machine, const json_t *json, struct grant *grant,
                               berth_error *error)
{
    TRY(grant_from_json(machine, json_object_get(json, "answer"), grant, error));
    if (!grant->name)
        return fail(error, BERTH_FAILED, "berthd's answer has a grant without a name");
    return read_ownership(json, grant, error);
}

void wire_put_answer(json_t **reply, const berth_answer *answer)
{
    json_put(reply, "answer", answer_to_json(answer));
    json_put(reply, "token", json_string_or_null(answer->grant.token));
    json_put(reply, "job", json_boolean(grant_is_job(&answer->grant)));
    json_put(reply, "time_limit", json_integer(answer->time_limit));
    put_ownership(reply, &answer->grant);
}

berth_status wire_read_answer(const berth_machine *machine, const json_t *reply, berth_answer **answer,
                              berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *read = NULL;

    TRY(answer_from_json(machine, json_object_get(reply, "answer"), &read, error));
    TRY(read_ownership(reply, &read->grant, error));
    if (json_is_true(json_object_get(reply, "job")))
        read->grant.kind = BERTH_GRANT_JOB;
    read->grant.token = read_string(&read->grant.placement.arena, reply, "token");
    read->time_limit = read_number(reply, "time_limit");
    return answer_hand_over(&read, answer, error);
}

json_t *wire_write_past_job(const struct past_job *job)
{
    json_t *json =
        json_pack("{soss}", "answer", past_job_to_json(job), "outcome", outcome_name(job->outcome));

    put_ownership(&json, &job->grant);
    json_put(&json, "ended", json_integer(job->ended));
    json_put(&json, "exit_status", json_integer(job->exit_status));
    json_put(&json, "peak_memory", json_integer(job->peak_memory));
    json_put(&json, "cpu_time", json_integer(job->cpu_time));
    return json;
}

berth_status wire_read_past_job(const berth_machine *machine, const json_t *json, struct past_job *job,
                                berth_error *error)
{
    job->ended = read_number(json, "ended");
    job->exit_status = read_number(json, "exit_status");
    job->peak_memory = read_number(json, "peak_memory");
    job->cpu_time = read_number(json, "cpu_time");
    job->outcome = outcome_named(json_string_value(json_object_get(json, "outcome")));
    TRY(past_job_from_json(machine, json_object_get(json, "answer"), job, error));
    return read_ownership(json, &job->grant, error);
}

/* ---- Waiters ---- */

#define WAIT_FORMAT "{sssIsIsIsisbsbsIsI}"

json_t *wire_write_wait(const struct wait_state *wait)
{
    return json_pack(WAIT_FORMAT, "token", wait->token.text, "prefer_until",
                     (json_int_t)wait->deadlines.prefer_until, "give_up_at",
                     (json_int_t)wait->deadlines.give_up_at, "look_again_at", (json_int_t)wait->look_again_at,
                     "position", wait->position, "queued", wait->queued, "waits", wait->waits, "searched_at",
                     (json_int_t)wait->searched_at, "obstacles", (json_int_t)wait->obstacles);
}

bool wire_read_wait(json_t *json, struct wait_state *wait)
{
    json_int_t moments[4];
    json_int_t obstacles;
    const char *token;
    int position;
    int queued;
    int waits;

    if (json_unpack(json, WAIT_FORMAT, "token", &token, "prefer_until", &moments[0], "give_up_at",
                    &moments[1], "look_again_at", &moments[2], "position", &position, "queued", &queued,
                    "waits", &waits, "searched_at", &moments[3], "obstacles", &obstacles) != 0)
        return false;
    *wait = (struct wait_state){
        {""}, {moments[0], moments[1]}, moments[2], position, queued, waits, moments[3], obstacles};
    snprintf(wait->token.text, sizeof wait->token.text, "%s", token);
    return true;
}

static json_t *write_waiter(const struct waiter *waiter)
{
    return json_pack("{sssIsIss?ss?}", "name", waiter->name, "uid", (json_int_t)waiter->uid, "created",
                     (json_int_t)waiter->created, "command", waiter->command, "reason", waiter->reason);
}

static berth_status read_waiter(const json_t *json, berth_snapshot *snapshot, berth_error *error)
{
    struct arena *arena = &snapshot->arena;
    const struct waiter waiter = {.name = read_string(arena, json, "name"),
                                  .uid = (uid_t)read_number(json, "uid"),
                                  .created = read_number(json, "created"),
                                  .command = read_string(arena, json, "command"),
                                  .reason = read_string(arena, json, "reason")};

    if (!snapshot_add_waiter(snapshot, &waiter))
        return fail_memory(error);
    return waiter.name ? BERTH_OK : fail(error, BERTH_FAILED, "berthd's answer has a waiter without a name");
}

/* ---- Snapshots ---- */

json_t *wire_write_snapshot(const berth_snapshot *snapshot)
{
    json_t *grants = json_array();
    json_t *waiters = json_array();

    for (int i = 0; snapshot_at(snapshot, i); i++)
        json_push(&grants, write_grant(snapshot_at(snapshot, i)));
    for (int i = 0; i < snapshot->waiter_count; i++)
        json_push(&waiters, write_waiter(&snapshot->waiters[i]));
    return json_pack("{sososososososo}", "site", config_site_to_json(snapshot->machine->config), "folder",
                     json_word(snapshot->place.folder), "description",
                     json_string(snapshot->place.description), "warnings", json_strings(&snapshot->warnings),
                     "drains", drains_to_json(snapshot->usage->drains), "grants", grants, "waiters", waiters);
}

/* berthd's config rules, and may reserve more than the caller's, or give devices other kinds. */
static berth_status find_machine(berth_ledger *ledger, json_t *site, const berth_machine **machine,
                                 berth_error *error)
{
    json_auto_t *own_site = config_site_to_json(ledger->machine->config);
    CLEANUP(berth_config_freep) berth_config *config = NULL;
    CLEANUP(berth_machine_freep) berth_machine *loaded = NULL;

    *machine = ledger->machine;
    if (!own_site)
        return fail_memory(error);
    if (json_equal(site, own_site))
        return BERTH_OK;
    if (!ledger->served || !json_equal(site, ledger->served->site)) {
        TRY(config_from_json("berthd's config", site, &config, error));
        TRY(berth_machine_load(NULL, NULL, config, &loaded, error));
        struct served_machine *served = arena_new(&ledger->arena, struct served_machine);
        if (!served)
            return fail_memory(error);
        *served = (struct served_machine){json_incref(site), TAKE(config), TAKE(loaded), ledger->served};
        ledger->served = served;
    }
    *machine = ledger->served->machine;
    return BERTH_OK;
}

berth_status wire_read_snapshot(berth_ledger *ledger, const json_t *json, berth_snapshot **snapshot,
                                berth_error *error)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *read = NULL;
    const berth_machine *machine;
    const json_t *item;
    size_t index;

    TRY(find_machine(ledger, json_object_get(json, "site"), &machine, error));
    if (!(read = snapshot_new(machine)))
        return fail_memory(error);
    read->place = (struct ledger_place){LEDGER_HOST, read_string(&read->arena, json, "folder"),
                                        read_string(&read->arena, json, "description")};
    wire_read_strings(&read->arena, json_object_get(json, "warnings"), &read->warnings);
    bool has_drains = drains_from_json(json_object_get(json, "drains"), read->state->drains);
    if (read->arena.failed || read->state->drains->arena.failed)
        return fail_memory(error);
    if (!has_drains || !read->place.folder || !read->place.description)
        return fail(error, BERTH_FAILED, "berthd's answer has no snapshot");
    json_array_foreach (json_object_get(json, "grants"), index, item) {
        CLEANUP(grant_free) struct grant grant = {0};

        TRY(read_grant(read->machine, item, &grant, error));
        if (!snapshot_add_grant(read, &grant))
            return fail_memory(error);
    }
    json_array_foreach (json_object_get(json, "waiters"), index, item)
        TRY(read_waiter(item, read, error));
    *snapshot = TAKE(read);
    return BERTH_OK;
}
