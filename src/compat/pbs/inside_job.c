/* A request from the variables of the Torque or OpenPBS job that berth runs in. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "solver/place.h"
#include "util/file.h"

/* Torque may add a domain. With a `mark`, the line has that and a number after the host's name. */
static bool is_on_host(const char *line, const char *host, const char *mark)
{
    size_t length = strcspn(host, ".");

    if (strncmp(line, host, length) != 0)
        return false;
    if (!mark)
        return strchr(".\n", line[length]) != NULL;
    const char *found = memmem(line + length, strcspn(line + length, "\n"), mark, strlen(mark));
    return found && (found == line + length || line[length] == '.') &&
           isdigit((unsigned char)found[strlen(mark)]);
}

/* The lines for this host in the file that `variable` names; 0 if it is not set. */
static berth_status count_lines(const char *variable, const char *host, const char *mark, int64_t *count,
                                berth_error *error)
{
    const char *path = getenv(variable);
    CLEANUP(strbuf_free) struct strbuf content = {0};
    berth_error why;
    berth_status status = path && *path ? file_read_text(path, &content, &why) : BERTH_OK;

    *count = 0;
    if (status != BERTH_OK)
        return fail(error, status, "%s: %s", variable, why.message);
    for (const char *line = strbuf_string(&content); *line;) {
        *count += is_on_host(line, host, mark);
        line += strcspn(line, "\n");
        line += *line == '\n';
    }
    return BERTH_OK;
}

static berth_status read_count(const char *variable, int64_t *count, berth_error *error)
{
    const char *text = getenv(variable);

    if (text && *text && (!scan_whole(text, number_scan, count) || *count < 1 || *count > MAX_COUNT))
        return fail(error, BERTH_INVALID, "%s: expected a count, found \"%s\"", variable, text);
    return BERTH_OK;
}

/* Torque lists each slot. OpenPBS lists each rank, and tells its CPUs in NCPUS. */
static berth_status count_slots(const char *host, int64_t *slots, berth_error *error)
{
    int64_t each = 1;

    TRY(count_lines("PBS_NODEFILE", host, NULL, slots, error));
    /* Torque may list the host's boards in its place, as HOST-0, HOST-1 and so on. */
    if (!*slots)
        TRY(count_lines("PBS_NODEFILE", host, "-", slots, error));
    if (!getenv("PBS_NUM_PPN"))
        TRY(read_count("NCPUS", &each, error));
    else if (!*slots)
        TRY(read_count("PBS_NUM_PPN", slots, error));
    *slots *= each;
    return *slots ? BERTH_OK
                  : fail(error, BERTH_INVALID,
                         "PBS_NODEFILE has no slot on %s; give the size, as with --slots", host);
}

static berth_status set_count(berth_request *request, const char *key, const char *prefix, int64_t count,
                              int tasks, berth_error *error)
{
    if (count % tasks)
        return fail(error, BERTH_INVALID, "the job's %lld %s cannot be shared evenly by %d tasks",
                    (long long)count, *prefix ? "GPUs" : "slots", tasks);
    return request_set_number(request, key, prefix, count / tasks, error);
}

static berth_status fill(berth_request *request, const struct job_spec *spec, const char *host,
                         berth_error *error)
{
    int64_t slots;
    int64_t gpus = 0;

    TRY(count_slots(host, &slots, error));
    TRY(set_count(request, "slots", "", slots, spec->total, error));
    /* Torque leaves the file empty, or away, for a job without GPUs. */
    if (task_wants_gpus(spec->tasks) || count_lines("PBS_GPUFILE", host, "-gpu", &gpus, NULL) != BERTH_OK ||
        !gpus)
        return BERTH_OK;
    return set_count(request, "device", "gpu=", gpus, spec->total, error);
}

berth_status berth_request_size_from_pbs(berth_request *request, const berth_machine *machine, bool *sized,
                                         berth_error *error)
{
    static const char *const sizes[] = {
        "cores", "cpus", "slots", "cpu-list", "sockets", "cores-per-socket", "numa-nodes"};
    const struct doc *tasks = doc_get(request->document, "tasks");
    CLEANUP(arena_free) struct arena arena = {0};
    struct job_spec spec;

    *sized = !request->pod && !(tasks && tasks->type == DOC_LIST);
    for (size_t i = 0; i < LENGTH(sizes); i++)
        *sized &= !berth_request_has(request, sizes[i]);
    if (!*sized)
        return BERTH_OK;
    /* The other keys may make sense only beside a count. */
    TRY(berth_request_set(request, "slots", "1", error));
    TRY(spec_compile(request, machine, &arena, &spec, error));
    return fill(request, &spec, machine->name, error);
}
