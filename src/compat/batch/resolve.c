/* Reads the options of qsub or sbatch again, now that the machine is known. */
#include "compat/batch/reader.h"
#include "compat/transfer.h"

bool request_has_rules(const berth_request *request)
{
    static const char *const others[] = {"time", "wait", "prefer-for", "partition", NULL};
    const struct doc *layers[] = {request->flags, request->directives};

    for (size_t i = 0; i < LENGTH(layers); i++)
        doc_foreach (flag, layers[i])
            if (word_index(flag->key, others) == NONE)
                return true;
    return false;
}

const struct doc *request_flag(const berth_request *request, const char *key)
{
    return doc_get(request->flags, key) ? doc_get(request->flags, key) : doc_get(request->directives, key);
}

static berth_status resolve(const berth_request *request, const berth_machine *machine, bool exact,
                            struct arena *arena, struct resolution *resolution, berth_error *error)
{
    const struct batch *first = request->batch;
    /* The first reading has kept all but the document, so these copies take the rest and are dropped. */
    struct batch batch = {.dialect = first->dialect, .path = first->path};
    berth_request copy = *request;
    CLEANUP(reader_free)
    struct batch_reader reader = {&copy, arena, &batch, json_object(), error, machine, resolution, exact};

    berth_status status =
        (batch.dialect == BERTH_DIALECT_SLURM ? read_sbatch : read_qsub)(&reader, &first->options);
    if (arena->failed || !reader.document)
        return fail_memory(error);
    TRY(status);
    return doc_from_json(arena, reader_source(&reader), 0, reader.document, &resolution->document, error);
}

berth_status batch_resolve(const berth_request *request, const berth_machine *machine, struct arena *arena,
                           struct resolution *resolution, berth_error *error)
{
    return resolve(request, machine, machine->host_count && !request_has_rules(request), arena, resolution,
                   error);
}

berth_status batch_resolve_loosely(const berth_request *request, const berth_machine *machine,
                                   struct arena *arena, struct resolution *resolution, berth_error *error)
{
    return resolve(request, machine, false, arena, resolution, error);
}
