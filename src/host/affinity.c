/* CPU affinity and memory policies, each read back. */
#include "host/affinity.h"

#include <errno.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/process.h"

/* MPOL_PREFERRED_MANY, which headers before Linux 5.15 lack. */
enum { POLICY_PREFERRED_MANY = 5 };

/* An idset is laid out as the kernel's masks are, on little-endian and on 64-bit machines. */
_Static_assert(sizeof(long) == sizeof(uint64_t) || __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "mask layout");

static berth_status bind_cpus(const struct idset *cpus, berth_error *error)
{
    struct idset bound = {0};

    if (sched_setaffinity(0, sizeof *cpus, (const cpu_set_t *)cpus) != 0 ||
        sched_getaffinity(0, sizeof bound, (cpu_set_t *)&bound) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot bind to %s", idset_named("CPU", cpus).text);
    if (!idset_equal(cpus, &bound))
        return fail(error, BERTH_FAILED, "the binding to %s did not take: the kernel allows %s",
                    idset_named("CPU", cpus).text, idset_shortstr(&bound).text);
    return BERTH_OK;
}

static bool set_policy(int mode, const struct idset *nodes)
{
    return syscall(SYS_set_mempolicy, mode, nodes->word, (unsigned long)MAX_IDS) == 0;
}

static berth_status bind_memory(const berth_machine *machine, const struct task_alloc *alloc,
                                berth_error *error)
{
    static const int modes[] = {
        [MEM_BIND] = MPOL_BIND, [MEM_INTERLEAVE] = MPOL_INTERLEAVE, [MEM_PREFERRED] = MPOL_PREFERRED};
    struct idset nodes = alloc->bound;
    struct idset bound = {0};
    int mode = modes[alloc->mem_mode];
    int bound_mode;

    if (mode == MPOL_PREFERRED && idset_count(&nodes) > 1) {
        if (set_policy(POLICY_PREFERRED_MANY, &nodes)) {
            mode = POLICY_PREFERRED_MANY;
        } else {
            nodes = (struct idset){0};
            idset_add(&nodes, idset_next(&alloc->bound, 0));
        }
    }
    if (!set_policy(mode, &nodes) ||
        syscall(SYS_get_mempolicy, &bound_mode, bound.word, (unsigned long)MAX_IDS, NULL, 0UL) != 0) {
        /* Containers and kernels without NUMA refuse the call, which on one node has nothing to do. */
        if ((errno == ENOSYS || errno == EPERM) && machine->node_count == 1)
            return BERTH_OK;
        return fail_errno(error, BERTH_FAILED, "cannot bind memory to %s", idset_named("node", &nodes).text);
    }
    if (bound_mode != mode || !idset_equal(&nodes, &bound))
        return fail(error, BERTH_FAILED, "the binding of memory to %s did not take: the kernel allows %s",
                    idset_named("node", &nodes).text, idset_shortstr(&bound).text);
    return BERTH_OK;
}

berth_status affinity_bind(const berth_machine *machine, const struct task_alloc *alloc, berth_error *error)
{
    TRY(berth_machine_check_live(machine, error));
    TRY(bind_cpus(&alloc->cpus, error));
    return idset_is_empty(&alloc->bound) ? BERTH_OK : bind_memory(machine, alloc, error);
}

bool affinity_needs_policy(const struct grant *grant, const struct task_alloc *alloc)
{
    if (idset_is_empty(&alloc->bound) || alloc->mem_mode != MEM_BIND)
        return !idset_is_empty(&alloc->bound);
    if (grant->cgroup && !grant->launched)
        return false;
    return !grant->movable || !idset_equal(&alloc->bound, &alloc->home);
}

berth_status affinity_enter(const struct grant *grant, const struct task_alloc *alloc, berth_error *error)
{
    if (affinity_needs_policy(grant, alloc))
        return affinity_bind(grant->placement.machine, alloc, error);
    TRY(berth_machine_check_live(grant->placement.machine, error));
    /* The caller's own policy would stand in for the one that is left out. */
    if (!idset_is_empty(&alloc->bound))
        set_policy(MPOL_DEFAULT, &(struct idset){0});
    return bind_cpus(&alloc->cpus, error);
}

berth_status berth_answer_bind(const berth_answer *answer, size_t task, berth_error *error)
{
    if (task >= berth_answer_tasks(answer))
        return fail(error, BERTH_INVALID, "the answer has no task %zu", task);
    return affinity_bind(answer->grant.placement.machine, &answer->grant.placement.tasks[task], error);
}

struct berth_binding {
    struct idset cpus, nodes;
    int mode; /* with its flags; NONE where the kernel has no memory policies */
};

berth_status berth_binding_save(berth_binding **binding, berth_error *error)
{
    CLEANUP(freep) berth_binding *saved = calloc(1, sizeof *saved);

    *binding = NULL;
    if (!saved)
        return fail_memory(error);
    if (!thread_affinity(0, &saved->cpus))
        return fail_errno(error, BERTH_FAILED, "cannot read the thread's CPUs");
    if (syscall(SYS_get_mempolicy, &saved->mode, saved->nodes.word, (unsigned long)MAX_IDS, NULL, 0UL) != 0)
        saved->mode = NONE;
    *binding = TAKE(saved);
    return BERTH_OK;
}

berth_status berth_binding_restore(const berth_binding *binding, berth_error *error)
{
    if (sched_setaffinity(0, sizeof binding->cpus, (const cpu_set_t *)&binding->cpus) != 0 ||
        (binding->mode != NONE && !set_policy(binding->mode, &binding->nodes)))
        return fail_errno(error, BERTH_FAILED, "cannot restore the thread's binding");
    return BERTH_OK;
}

void berth_binding_free(berth_binding *binding)
{
    free(binding);
}

/* Sets `moved` if a thread was elsewhere. */
static berth_status move_each_thread(int64_t pid, const struct idset *cpus, bool *moved, berth_error *error)
{
    berth_status status = BERTH_OK;
    struct idset now;
    int64_t thread;

    struct dir folder = process_threads(pid);
    while (dir_next_id(&folder, &thread)) {
        if (status != BERTH_OK || !thread_affinity(thread, &now) || idset_within(&now, cpus))
            continue;
        *moved = true;
        if (sched_setaffinity((pid_t)thread, sizeof *cpus, (const cpu_set_t *)cpus) != 0 && errno != ESRCH)
            status = fail_errno(error, BERTH_FAILED, "cannot move thread %d to %s", (int)thread,
                                idset_named("CPU", cpus).text);
    }
    return folder.fault == ENOMEM ? fail_memory(error) : status;
}

berth_status affinity_move_threads(int64_t pid, const struct idset *cpus, berth_error *error)
{
    /* A thread may start another before it is moved itself. */
    enum { MAX_PASSES = 16 };

    for (int passes = 0; passes < MAX_PASSES; passes++) {
        bool moved = false;

        TRY(move_each_thread(pid, cpus, &moved, error));
        if (!moved)
            return BERTH_OK;
    }
    return fail(error, BERTH_FAILED, "the threads of process %d do not stay on %s", (int)pid,
                idset_named("CPU", cpus).text);
}

void affinity_move_pages(int64_t pid, const berth_machine *machine, const struct task_alloc *alloc)
{
    struct idset others = {0};

    for (int node = 0; node < machine->node_count; node++)
        if (machine->nodes[node].has_memory)
            idset_add(&others, machine->nodes[node].id);
    idset_subtract(&others, &alloc->bound);
    if (!idset_is_empty(&alloc->bound) && !idset_is_empty(&others))
        syscall(SYS_migrate_pages, (pid_t)pid, (unsigned long)MAX_IDS, others.word, alloc->bound.word);
}
