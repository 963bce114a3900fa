/*
 * The job_submit plugin. It shapes a job of plain sbatch or srun as berth submit would, or refuses it at
 * once.
 */
#include <limits.h>
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <stdlib.h>
#include <string.h>

#include "compat/slurm/shape/shape.h"
#include "programs/slurm/options.h"
#include "solver/cluster/cluster.h"
#include "solver/cluster/host.h"
#include "solver/place.h"
#include "util/hostlist.h"

/* Slurm installs no header for these. It frees a job's strings with its own allocator. */
char *slurm_xstrdup(const char *string);
void slurm_xfree(void **pointer);
void slurm_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
int init(void);
int fini(void);
int job_submit(job_desc_msg_t *description, uint32_t uid, char **message);
int job_modify(job_desc_msg_t *description, void *job, uint32_t uid, char **message);

const char plugin_name[] = "berth";
const char plugin_type[] = "job_submit/berth";
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0)
#define GRES_PREFIX "gres/"
#else
#define GRES_PREFIX "gres:"
#endif

/* slurmctld makes one call at a time. */
static struct {
    berth_config *config;
    berth_machine *cluster;
    berth_state *idle;
    berth_status status; /* of loading them */
    berth_error error;
} site;

struct plain_job {
    job_desc_msg_t *description;
    berth_request request; /* for one host */
    struct arena arena;
    berth_job *job;
    int hosts, tasks; /* tasks on each host */
    int64_t gpus;     /* that it asks of Slurm itself, likewise */
    struct shape_query shaping;
};

static void plain_job_free(struct plain_job *plain)
{
    berth_job_free(plain->job);
    request_clear(&plain->request);
    arena_free(&plain->arena);
}

static berth_status load_site(berth_error *error)
{
    TRY(berth_config_load(NULL, &site.config, error));
    if (!site.config->submit.cluster)
        return fail(error, BERTH_FAILED, "job_submit/berth needs submit.cluster in berth's config");
    TRY(berth_machine_load(site.config->submit.cluster, NULL, site.config, &site.cluster, error));
    return (site.idle = state_in_service(site.cluster)) ? BERTH_OK : fail_memory(error);
}

/* A failure here would keep slurmctld from starting. It refuses only the jobs that need berth. */
int init(void)
{
    site.status = load_site(&site.error);
    if (site.status != BERTH_OK)
        slurm_error("berth: %s", site.error.message);
    return SLURM_SUCCESS;
}

int fini(void)
{
    berth_state_free(site.idle);
    berth_machine_free(site.cluster);
    berth_config_free(site.config);
    memset(&site, 0, sizeof site);
    return SLURM_SUCCESS;
}

/* ---- What the job asks for ---- */

static const char *option_value(const job_desc_msg_t *description, const char *name)
{
    static const char prefix[] = OPTION_VARIABLE;
    for (uint32_t i = 0; i < description->spank_job_env_size; i++) {
        const char *variable = description->spank_job_env[i];
        const char *rest = strncmp(variable, prefix, strlen(prefix)) == 0 ? variable + strlen(prefix) : "";

        if (strncmp(rest, name, strlen(name)) == 0 && rest[strlen(name)] == '=')
            return rest + strlen(name) + 1;
    }
    return NULL;
}

static int stated(uint16_t value, int otherwise)
{
    return value && value != NO_VAL16 && value != INFINITE16 ? value : otherwise;
}

static int stated_wide(uint32_t value, int otherwise)
{
    return value && value <= MAX_COUNT ? (int)value : otherwise;
}

/* Of a list such as "gres:gpu:a100:2,gres/nic=1"; 0 if it has none. */
static int64_t count_gpus(struct plain_job *plain, const char *list)
{
    int64_t total = 0;

    for (char *rest = arena_string(&plain->arena, list); rest;) {
        char *entry = strsep(&rest, ",");
        int64_t count = 1;

        entry += strncmp(entry, "gres", strlen("gres")) == 0 && entry[strlen("gres")] ? strlen("gres:") : 0;
        if (strcmp(strsep(&entry, ":="), "gpu") != 0)
            continue;
        while (entry && !scan_whole(strsep(&entry, ":="), number_scan, &count))
            count = 1;
        total += MIN(count, MAX_COUNT);
    }
    return total;
}

/* A job does not follow later changes to its request, so each change needs a new one. */
static berth_status recompile(struct plain_job *plain, berth_error *error)
{
    berth_job_free(TAKE(plain->job));
    return berth_job_compile(&plain->request, site.cluster, &plain->job, error);
}

/*
 * Compiles what the job needs on one host. A hard rule holds on each host, so all hosts get the same amounts.
 */
static berth_status compile_per_host(struct plain_job *plain, berth_error *error)
{
    const job_desc_msg_t *description = plain->description;
    int all_tasks = stated_wide(description->num_tasks, 0);
    uint64_t memory = description->pn_min_memory == NO_VAL64 ? 0 : description->pn_min_memory;

    plain->tasks =
        all_tasks ? (int)divide_up(all_tasks, plain->hosts) : stated(description->ntasks_per_node, 1);
    int64_t cpus = MAX((int64_t)plain->tasks * stated(description->cpus_per_task, 1),
                       stated(description->pn_min_cpus, 1));
    int64_t mebibytes = (int64_t)MIN(memory & ~MEM_PER_CPU, (uint64_t)(MAX_SIZE / MIB));
    plain->gpus = count_gpus(plain, description->tres_per_node) +
                  count_gpus(plain, description->tres_per_task) * plain->tasks +
                  divide_up(count_gpus(plain, description->tres_per_job), plain->hosts);
    plain->shaping = (struct shape_query){.state = site.idle,
                                          .request = &plain->request,
                                          .ranks = plain->tasks,
                                          .keeps_tasks = true,
                                          .in_cpus = stated(description->threads_per_core, 0) != 1};
    TRY(request_set_number(&plain->request, plain->shaping.in_cpus ? "cpus" : "cores", "", cpus, error));
    mebibytes = MIN(mebibytes * (memory & MEM_PER_CPU ? MIN(cpus, MAX_COUNT) : 1), MAX_SIZE / MIB);
    if (mebibytes)
        TRY(request_set_number(&plain->request, "mem", "", mebibytes * MIB, error));
    if (plain->gpus)
        TRY(request_set_number(&plain->request, "device", "gpu=", plain->gpus, error));
    return recompile(plain, error);
}

/* The SPANK plugin applies the job's rules to all that Slurm gives, and a whole host cannot meet them. */
static berth_status check_whole_host_options(const struct plain_job *plain, berth_error *error)
{
    const job_desc_msg_t *description = plain->description;

    if (!description->pn_min_memory && job_needs_shaping(&plain->job->spec))
        return fail(
            error, BERTH_INVALID,
            "--mem=0 is all of a host's memory, which the job's rules cannot hold for; give an amount");
    if (description->shared == JOB_SHARED_NONE && job_needs_sockets(&plain->job->spec))
        return fail(error, BERTH_INVALID,
                    "--exclusive is all of a host's cores, which the job's rules cannot hold for; berth "
                    "submit --exclusive host holds them all and uses some");
    return BERTH_OK;
}

static berth_status select_hosts(struct plain_job *plain, berth_error *error)
{
    struct host_filter filter = {0};
    struct strings partitions = {0};

    for (char *rest = arena_string(&plain->arena, plain->description->partition); rest;)
        strings_add(&plain->arena, &partitions, strsep(&rest, ","));
    /* Slurm may have partitions that the cluster's file lacks. If the job names one, any host may serve. */
    for (int i = 0; i < partitions.count; i++)
        if (!state_has_partition(site.idle, partitions.item[i]))
            partitions.count = 0;
    filter.partitions = partitions;
    if (plain->description->req_nodes && plain->hosts == 1)
        hostlist_expand(&plain->arena, plain->description->req_nodes, &filter.names);
    host_filter_index_names(&plain->arena, &filter);
    plain->shaping.hosts = arena_array(&plain->arena, bool, site.idle->count);
    for (int host = 0; !plain->arena.failed && host < site.idle->count; host++)
        plain->shaping.hosts[host] = host_matches(site.idle->hosts[host].machine, &filter, NULL);
    const char *name =
        filter.names.count == 1 ? arena_printf(&plain->arena, "name=%s", *filter.names.item) : NULL;
    if (plain->arena.failed)
        return fail_memory(error);
    /* For the reason of a refusal. */
    if (name)
        TRY(berth_request_set(&plain->request, "host-has", name, error));
    return partitions.count
               ? berth_request_set(&plain->request, "partition", plain->description->partition, error)
               : BERTH_OK;
}

static berth_status explain_never_fits(struct plain_job *plain, berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

    /* select_hosts() has limited the request to the job's partition and host. */
    TRY(recompile(plain, error));
    TRY(berth_state_place(site.idle, plain->job, NULL, 0, &answer, error));
    if (berth_answer_status(answer) == BERTH_OK)
        error_write(error, "the job needs %d hosts, and its share fits %d", plain->hosts,
                    plain->shaping.served);
    else
        error_write(error, "the job can never fit: %s", berth_answer_reason(answer));
    return BERTH_NEVER;
}

/* ---- What it gets ---- */

static void append(char **field, struct strbuf *text)
{
    if (text->length && *field && **field)
        strbuf_printf(text, ",%s", *field);
    if (text->length && !text->failed) {
        slurm_xfree((void **)field);
        *field = slurm_xstrdup(text->data);
    }
}

static berth_status write_lists(const struct plain_job *plain, berth_error *error)
{
    job_desc_msg_t *description = plain->description;
    const struct slurm_shape *shape = &plain->shaping.shape;
    CLEANUP(arena_free) struct arena arena = {0};
    struct strings others = {0};
    CLEANUP(strbuf_free) struct strbuf gres = {0};
    CLEANUP(strbuf_free) struct strbuf excluded = {0};

    for (int i = 0; i < site.idle->count; i++)
        if (!plain->shaping.hosts[i] && site.idle->hosts[i].machine->core_count >= slurm_shape_cores(shape))
            strings_add(&arena, &others, site.idle->hosts[i].machine->name);
    strbuf_add_hostlist(&excluded, &others);
    if (strbuf_add_gres(&gres, GRES_PREFIX, &plain->shaping, &plain->job->spec, !plain->gpus))
        description->bitflags |= GRES_ENFORCE_BIND;
    append(&description->exc_nodes, &excluded);
    append(&description->tres_per_node, &gres);
    return arena.failed || gres.failed || excluded.failed ? fail_memory(error) : BERTH_OK;
}

static void write_shape(const struct plain_job *plain)
{
    job_desc_msg_t *description = plain->description;
    const struct slurm_shape *shape = &plain->shaping.shape;
    int sockets = MAX(shape->sockets, 1);
    bool even = shape->tasks * sockets == plain->tasks;

    if (!plain->shaping.open_hosts) {
        description->min_nodes = description->max_nodes = (uint32_t)plain->hosts;
        description->ntasks_per_node = (uint16_t)plain->tasks;
    }
    description->task_dist =
        (description->task_dist == NO_VAL ? 0 : description->task_dist & SLURM_DIST_STATE_FLAGS) |
        SLURM_DIST_BLOCK_BLOCK;
    if (shape->whole_host) {
        description->shared = JOB_SHARED_NONE;
        return;
    }
    /* More CPUs must not mean more memory. */
    if (shape->mem)
        description->pn_min_memory = (uint64_t)divide_up(shape->mem, MIB);
    if (shape->sockets)
        description->cores_per_socket = (uint16_t)MAX(shape->cores, stated(description->cores_per_socket, 0));
    if (shape->sockets > 1)
        description->sockets_per_node = (uint16_t)shape->sockets;
    /* Where the job's tasks do not divide, Slurm fills the sockets one by one. */
    if (even && sockets > 1)
        description->ntasks_per_socket = (uint16_t)shape->tasks;
    int each = even ? slurm_shape_cpus_per_task(shape)
                    : sockets * shape->cores * MAX(shape->threads, 1) / plain->tasks;
    if (each > stated(description->cpus_per_task, 1)) {
        description->cpus_per_task = (uint16_t)each;
        description->pn_min_cpus = (uint16_t)(each * plain->tasks);
        description->min_cpus = (uint32_t)(each * plain->tasks * plain->hosts);
    }
}

/* Finds the fewest hosts over which the job fits. */
static berth_status find_hosts(struct plain_job *plain, int max_hosts, berth_error *error)
{
    int all_tasks = stated_wide(plain->description->num_tasks, 1);

    for (;;) {
        TRY(select_hosts(plain, error));
        TRY(slurm_shape_find(&plain->shaping, error));
        if (plain->shaping.served >= plain->hosts)
            return BERTH_OK;
        int next = plain->tasks > 1 ? (int)divide_up(all_tasks, plain->tasks - 1) : INT_MAX;
        if (next > max_hosts || next <= plain->hosts)
            return explain_never_fits(plain, error);
        plain->hosts = next;
        TRY(compile_per_host(plain, error));
    }
}

static berth_status shape_job(struct plain_job *plain, const char *const *values, berth_error *error)
{
    const job_desc_msg_t *description = plain->description;
    int all_tasks = stated_wide(description->num_tasks, 0);
    int min_hosts = MAX(stated_wide(description->min_nodes, 1),
                        (int)divide_up(all_tasks, stated(description->ntasks_per_node, MAX_COUNT)));
    int max_hosts = MIN(stated_wide(description->max_nodes, all_tasks), all_tasks);

    plain->hosts = min_hosts;
    TRY(plugin_options_read(values, &plain->request, error));
    TRY(compile_per_host(plain, error));
    if (plain->gpus && values[OPTION_DEVICE] && strstr(values[OPTION_DEVICE], "gpu"))
        return fail(error, BERTH_INVALID, "GPUs are asked for twice; leave them out of --berth-device");
    TRY(check_whole_host_options(plain, error));
    /* A job that needs no shape, or whose tasks Slurm may spread as it likes, is left as it is. */
    if (!values[OPTION_DEVICE] && (!job_needs_shaping(&plain->job->spec) ||
                                   (max_hosts > min_hosts && job_may_scatter(&plain->job->spec))))
        return BERTH_OK;
    TRY(find_hosts(plain, MIN(max_hosts, site.idle->count), error));
    plain->shaping.open_hosts = plain->hosts == 1 && plain->tasks > 1 && plain->shaping.shape.sockets == 1 &&
                                !stated_wide(description->max_nodes, 0) &&
                                !stated(description->ntasks_per_node, 0) &&
                                slurm_would_spread(&plain->shaping, &plain->job->spec);
    TRY(write_lists(plain, error));
    write_shape(plain);
    return BERTH_OK;
}

int job_submit(job_desc_msg_t *description, uint32_t uid, char **message)
{
    CLEANUP(plain_job_free) struct plain_job plain = {.description = description};
    const char *values[PLUGIN_OPTIONS];
    bool has_options = false;
    berth_error error = site.error;

    (void)uid;
    for (int i = 0; i < PLUGIN_OPTIONS; i++)
        has_options |= (values[i] = option_value(description, plugin_option_key(i))) != NULL;
    /* berth submit has shaped it already. */
    if (values[OPTION_REQUEST] || (!has_options && (site.status != BERTH_OK || !site.config->policies.count)))
        return SLURM_SUCCESS;
    berth_status status = site.status == BERTH_OK ? shape_job(&plain, values, &error) : site.status;
    const char *text = status == BERTH_OK ? NULL : arena_printf(&plain.arena, "berth: %s", error.message);
    if (text)
        *message = slurm_xstrdup(text);
    if (status == BERTH_OK)
        return SLURM_SUCCESS;
    return status == BERTH_NEVER ? ESLURM_REQUESTED_NODE_CONFIG_UNAVAILABLE : SLURM_ERROR;
}

/* A job that is changed afterwards keeps its rules, which the SPANK plugin upholds. */
int job_modify(job_desc_msg_t *description, void *job, uint32_t uid, char **message)
{
    (void)description, (void)job, (void)uid, (void)message;
    return SLURM_SUCCESS;
}
