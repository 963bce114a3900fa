/* What a request means, once its layers are merged, its values checked and its policies settled. */
#pragma once

#include "model/config/config.h"
#include "util/lookup.h"

enum { MAX_TASKS = 8192, MAX_DEVICE_REQS = 32, MAX_COUNT = 1000 * 1000 };

enum count_unit {
    COUNT_UNSTATED,
    COUNT_CORES,
    COUNT_CPUS,
    COUNT_LISTED,
    COUNT_SLOTS /* only while it is compiled */
};
enum smt { SMT_ON, SMT_OFF, SMT_SHARE };
enum mem_mode { MEM_BIND, MEM_INTERLEAVE, MEM_PREFERRED };
enum exclusive { EXCLUSIVE_NONE, EXCLUSIVE_L3, EXCLUSIVE_NUMA, EXCLUSIVE_SOCKET, EXCLUSIVE_HOST };
enum domain_level { DOMAIN_L3, DOMAIN_NUMA, DOMAIN_SOCKET };

extern const char *const smt_names[];
extern const char *const mem_mode_names[];
extern const char *const exclusive_names[];
extern const char *const domain_names[];

/* An enum smt. A NULL `doc` keeps the default. */
berth_status field_smt(const struct doc *doc, int *smt, berth_error *error);

/* Some devices to take, or one to be near. */
struct device_req {
    const char *selector;
    const char *name; /* NULL for any of the kind */
    int kind;         /* NONE for `near` by name alone */
    int count;
    enum policy policy;
    bool near;

    /* For a resize, by device_key(): it takes only the pinned devices, or else only others. */
    bool avoids_pinned;
    const struct strings *pinned;

    int64_t least_memory; /* of a GPU, in bytes; 0 for any */
};

struct task {
    int copies;
    int ranks;                /* the processes that an MPI launcher is to start in it; 0 if unstated */
    struct host_filter *host; /* NULL if any that the job selects will do */

    enum count_unit unit;
    struct range count;
    bool least; /* of the range */
    const struct idset *cpu_list;
    const struct idset *kept; /* for a resize, the CPUs that it has to hold still; else NULL */
    enum smt smt;
    int sockets, cores_per_socket, numa_nodes; /* 0 for any */
    int core_kind;                             /* NONE for any */
    enum exclusive exclusive;

    int64_t mem; /* bytes */
    bool mem_stated;
    struct huge_pages huge[MAX_POOLS - 1];
    int huge_count;
    enum memory_kind mem_kind;
    enum mem_mode mem_mode;
    bool mem_mode_stated;

    struct device_req *device_reqs;
    int device_req_count;
    int64_t gpu_mem;

    enum policy cpu_policy, memory_policy, huge_policy;
};

enum host_measure {
    HOST_SOCKETS,
    HOST_NODES,
    HOST_CORES,
    HOST_CPUS,
    HOST_MEMORY,
    HOST_CORES_PER_SOCKET,
    HOST_THREADS,
    HOST_MEASURES
};

/* The measures, and then "arch", "name" and "properties". */
extern const char *const host_has_keys[];

/* An empty range or list asks for nothing. */
struct host_filter {
    struct range measure[HOST_MEASURES];
    struct strings arches, names, partitions; /* any of each */
    struct strings properties;                /* all of them */
    /* `names` again, which may be a whole cluster's: those with a wildcard, and the rest in lower case. */
    struct strings patterns;
    struct lookup plain_names;
};

/* After `names` has been set. A failure shows in the arena. */
void host_filter_index_names(struct arena *arena, struct host_filter *filter);

/* Whether one of `names` matches. */
bool host_filter_has_name(const struct host_filter *filter, const char *name);

/* How a job's cores may save power. A zeroed one changes nothing. */
struct power {
    bool has_latency;
    int latency;          /* the most microseconds that waking up may take; NONE lifts the host's limit */
    const char *governor; /* may be NULL */
};

static inline bool power_is_set(const struct power *power)
{
    return power->has_latency || power->governor;
}

/* A NULL `doc` keeps the default. */
berth_status field_latency(const struct doc *doc, struct power *power, berth_error *error);
berth_status field_governor(const struct doc *doc, struct power *power, berth_error *error);

/* What is known of the grant that a relation names. */
enum anchor_state {
    ANCHOR_UNKNOWN,
    ANCHOR_FOUND,
    ANCHOR_WAITS,
    ANCHOR_ENDED,
    ANCHOR_IGNORED, /* the relation then asks for nothing */
};

/* One entry of `with` or `apart`. */
struct relation {
    const char *grant;
    enum domain_level level;
    bool apart;

    /* job_relate() sets these. */
    enum anchor_state state;
    const struct placement *anchor; /* NULL unless it was found */
};

enum { MAX_RELATIONS = 64 };

/* The key `on`. */
struct region {
    enum domain_level level;
    struct idset ids;
};

struct job_spec {
    struct task *tasks;
    int task_count;
    int total;                      /* of all copies */
    bool has_tasks;                 /* whether the answer lists them */
    int64_t time, wait, prefer_for; /* milliseconds, or FOREVER */
    bool time_stated;
    struct host_filter *host; /* NULL if any host will do */
    struct range hosts;       /* how many it may use; none given means one */
    bool any_hosts;           /* rather than the most of those */
    bool exclusive_tasks;     /* what a task holds by `exclusive` is kept from the job's other tasks too */
    struct range per_host;    /* tasks; none given means any number */
    struct power power;
    const struct region *on; /* may be NULL */
    struct relation *relations;
    int relation_count;
    bool movable;
    bool spreads_tasks;
    enum domain_level spread_level;
};

/* Whether each unit of its count takes one CPU rather than one core. */
static inline bool task_counts_cpus(const struct task *task)
{
    return task->unit == COUNT_LISTED || (task->unit == COUNT_CPUS && task->smt != SMT_OFF);
}

static inline bool task_has_range(const struct task *task)
{
    return task->unit != COUNT_UNSTATED && !range_is_exact(&task->count);
}

/* The copies of such a task all get the same count. */
static inline bool task_is_copied_range(const struct task *task)
{
    return task->copies > 1 && task_has_range(task);
}

static inline int64_t task_least_count(const struct task *task)
{
    return task->unit == COUNT_UNSTATED ? 1 : range_least(&task->count);
}

/* Whether `policy` is on any resource that the task asks for. */
bool task_has_policy(const struct task *task, enum policy policy);

/* Whether it states neither a count nor a shape. */
static inline bool task_is_unsized(const struct task *task)
{
    return task->unit == COUNT_UNSTATED && !task->sockets && !task->cores_per_socket && !task->numa_nodes;
}

bool task_wants_gpus(const struct task *task);

/* Whether a resize has tied it to some of the CPUs or devices that it has. */
bool task_is_pinned(const struct task *task);

static inline bool job_may_span_hosts(const struct job_spec *job)
{
    return job->hosts.count && range_most(&job->hosts) > 1;
}

/* Whether it is one task on any number of hosts, with no rule that dividing its count would bend. */
bool job_is_divisible(const struct job_spec *job);

/* Whether two of its device requests could take the same device. */
bool task_has_overlapping_device_reqs(const struct task *task);

/* Whether they ask for the same. False too if memory runs out. */
bool tasks_are_alike(const struct task *task, const struct task *other);

/* A request that means the same. Two requests are the same request if these are equal. */
json_t *job_spec_to_json(const struct job_spec *job);
