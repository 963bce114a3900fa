/* One pass over /proc serves all jobs, so the cost does not grow with their number. */
#include <stdio.h>

#include "host/pages/pages.h"
#include "host/track/mark.h"
#include "report/top/top.h"
#include "util/duration.h"
#include "util/file.h"

/* Less than this share of a CPU counts as none. */
#define NOTICEABLE 0.05

struct process_reading {
    struct process id;
    struct process_usage usage;
    int64_t mark;
};

struct cpu_reading {
    int64_t busy, all;
};

DEFINE_CLEANUP(FILE *, fclose)

static void read_cpus(struct cpu_reading *cpus)
{
    enum { IDLE = 3, WAITING = 4, COLUMNS = 8 };
    CLEANUP(fclosep) FILE *file = fopen("/proc/stat", "re");
    char line[512];

    while (file && fgets(line, sizeof line, file) && strncmp(line, "cpu", 3) == 0) {
        const char *cursor = line + 3;
        int64_t ticks;
        int64_t id;

        if (!number_scan(&cursor, &id) || id >= MAX_IDS)
            continue;
        for (int column = 0; column < COLUMNS && *cursor++ == ' ' && number_scan(&cursor, &ticks); column++) {
            cpus[id].all += ticks;
            cpus[id].busy += column == IDLE || column == WAITING ? 0 : ticks;
        }
    }
}

static int by_pid(const void *left, const void *right)
{
    return compare(((const struct process_reading *)left)->id.pid,
                   ((const struct process_reading *)right)->id.pid);
}

berth_status reading_take(struct reading *reading, berth_error *error)
{
    struct process_reading found;
    int64_t pid;

    reading->taken_at = milliseconds_steady();
    if (!(reading->cpus = arena_array(&reading->arena, struct cpu_reading, MAX_IDS)))
        return fail_memory(error);
    read_cpus(reading->cpus);
    CLEANUP(dir_close) struct dir folder = dir_open("/proc");
    while (dir_next_id(&folder, &pid)) {
        if (!process_read_usage(pid, &found.id, &found.usage) || found.usage.is_kernel)
            continue;
        found.mark = mark_read(pid);
        if (!(reading->processes =
                  arena_grow(&reading->arena, reading->processes, reading->count, sizeof found)))
            return fail_memory(error);
        reading->processes[reading->count++] = found;
    }
    if (reading->count)
        qsort(reading->processes, (size_t)reading->count, sizeof found, by_pid);
    return BERTH_OK;
}

struct sampler {
    struct top_sample *sample;
    const berth_snapshot *snapshot;
    const struct reading *before, *after;
    struct holders holders;
    double ticks_per_cpu;     /* in the time between the readings */
    struct page_usage *pages; /* by grant */
};

static int grant_with_mark(const berth_snapshot *snapshot, int64_t mark)
{
    const struct grant *grant = NULL;

    for (int i = 0; mark && !grant && snapshot_at(snapshot, i); i++)
        if (snapshot_at(snapshot, i)->mark == mark)
            grant = snapshot_at(snapshot, i);
    for (int depth = 0; grant && grant->step_of && depth < snapshot->step_count; depth++)
        grant = snapshot_find(snapshot, grant->step_of);
    return grant && !grant->step_of ? (int)(grant - snapshot->grants) : NONE;
}

/* What another tool starts in a named grant, a pod or a job of Slurm's has no mark, but is bound to it. */
static int grant_of(const struct sampler *sampler, const struct process_reading *process)
{
    int marked = grant_with_mark(sampler->snapshot, process->mark);
    int holder = sampler->holders.of_cpu[process->usage.cpu];
    struct idset cpus;

    if (marked != NONE || holder == NONE || grant_is_job(&sampler->snapshot->grants[holder]))
        return marked;
    const struct idset held = placement_held_cpus(&sampler->snapshot->grants[holder].placement);
    return thread_affinity(process->id.pid, &cpus) && idset_within(&cpus, &held) &&
                   !idset_equal(&cpus, &sampler->snapshot->machine->cpus)
               ? holder
               : NONE;
}

/* NULL if the reading does not have it. */
static const struct process_reading *find_process(const struct reading *reading,
                                                  const struct process_reading *process)
{
    const struct process_reading *found =
        reading->count ? bsearch(process, reading->processes, (size_t)reading->count, sizeof *found, by_pid)
                       : NULL;

    return found && found->id.start == process->id.start ? found : NULL;
}

static void note_stranger(struct sampler *sampler, const struct process_reading *process, int own, int cpu)
{
    int holder = sampler->holders.of_cpu[cpu];

    if (holder == NONE || holder == own)
        return;
    struct arena *arena = &sampler->sample->arena;
    struct job_use *use = &sampler->sample->jobs[holder];
    if (use->stranger_count && use->strangers[use->stranger_count - 1].pid == process->id.pid)
        return;
    struct stranger *grown = arena_grow(arena, use->strangers, use->stranger_count, sizeof *grown);
    if (!grown)
        return;
    use->strangers = grown;
    grown[use->stranger_count++] =
        (struct stranger){process->id.pid, arena_shown(arena, process->usage.name), cpu};
}

static void look_for_stranger(struct sampler *sampler, const struct process_reading *process, int own)
{
    struct process_reading thread;

    if (process->usage.threads == 1) {
        note_stranger(sampler, process, own, process->usage.cpu);
        return;
    }
    struct dir threads = process_threads(process->id.pid);
    for (int64_t id; dir_next_id(&threads, &id);)
        if (process_read_usage(id, &thread.id, &thread.usage) && thread.usage.is_running)
            note_stranger(sampler, process, own, thread.usage.cpu);
}

/* A process that has ended takes its time with it, and its parent, on reaping it, adds all of that again. */
static void add_processes(struct sampler *sampler)
{
    struct top_sample *sample = sampler->sample;

    for (int i = 0; i < sampler->after->count; i++) {
        const struct process_reading *now = &sampler->after->processes[i];
        const struct process_reading *then = find_process(sampler->before, now);
        double cpus = (double)(now->usage.ticks - (then ? then->usage.ticks : 0)) / sampler->ticks_per_cpu;
        int64_t own_ticks = now->usage.own_ticks - (then ? then->usage.own_ticks : 0);
        int grant = grant_of(sampler, now);

        if ((double)own_ticks / sampler->ticks_per_cpu >= NOTICEABLE && now->id.pid != getpid())
            look_for_stranger(sampler, now, grant);
        if (grant == NONE)
            continue;
        sample->jobs[grant].cpus += cpus;
        sample->arena.failed |=
            !page_usage_add_process(&sampler->pages[grant], sampler->snapshot->machine, now->id.pid);
    }
    for (int i = 0; i < sampler->before->count; i++) {
        const struct process_reading *then = &sampler->before->processes[i];
        int grant =
            find_process(sampler->after, then) ? NONE : grant_with_mark(sampler->snapshot, then->mark);
        const struct process_reading *parent = NULL;

        for (int j = 0; grant != NONE && !parent && j < sampler->before->count; j++)
            if (sampler->before->processes[j].id.pid == then->id.parent)
                parent = &sampler->before->processes[j];
        if (parent && grant_with_mark(sampler->snapshot, parent->mark) == grant)
            sample->jobs[grant].cpus -= (double)then->usage.ticks / sampler->ticks_per_cpu;
    }
}

static void count_memory(const struct grant *grant, const struct task_alloc *total,
                         const struct page_usage *pages, struct job_use *use)
{
    const berth_machine *machine = grant->placement.machine;

    for (int source = 0; source < machine->node_count; source++) {
        bool is_home = false;

        for (int node = 0; node < machine->node_count; node++)
            is_home |=
                idset_has(&total->home, machine->nodes[node].id) && machine_serves(machine, source, node);
        for (int pool = 0; pool < machine->pool_count; pool++)
            *(is_home ? &use->on_home : &use->off_home) +=
                pages->pages[source][pool] * machine->page_size[pool];
    }
    if (!pages->complete)
        use->on_home = use->off_home = NONE;
}

static int gpu_percent(const struct device *gpu, struct nvml *nvml)
{
    char line[32];
    int64_t percent;

    if (gpu->gpu == NONE || !gpu->pci)
        return NONE;
    if (gpu->vendor == VENDOR_NVIDIA)
        return nvml_percent_busy(nvml, gpu->pci);
    return file_read_line(line, sizeof line, "/sys/bus/pci/devices/%s/gpu_busy_percent", gpu->pci) &&
                   scan_whole(line, number_scan, &percent)
               ? (int)MIN(percent, 100)
               : NONE;
}

static int mean_gpu_percent(const berth_machine *machine, const struct task_alloc *total, struct nvml *nvml)
{
    int sum = 0;
    int known = 0;

    for (int i = 0; i < total->device_count; i++) {
        int device = granted_device_find(machine, &total->devices[i]);
        int percent = device == NONE ? NONE : gpu_percent(&machine->devices[device], nvml);

        sum += MAX(percent, 0);
        known += percent != NONE;
    }
    return known ? sum / known : NONE;
}

static void measure(struct sampler *sampler, struct nvml *nvml)
{
    struct top_sample *sample = sampler->sample;
    const berth_snapshot *snapshot = sampler->snapshot;

    idset_foreach (cpu, &snapshot->machine->cpus) {
        int64_t all = sampler->after->cpus[cpu].all - sampler->before->cpus[cpu].all;
        int64_t busy = sampler->after->cpus[cpu].busy - sampler->before->cpus[cpu].busy;

        sample->busy[cpu] = all > 0 && busy > 0 ? MIN((double)busy / (double)all, 1.0) : 0;
    }
    add_processes(sampler);
    for (int i = 0; i < snapshot->count; i++) {
        const struct task_alloc *total = placement_total(&snapshot->grants[i].placement, &sample->arena);
        struct job_use *use = &sample->jobs[i];

        if (!total)
            return;
        use->cpus = MIN(MAX(use->cpus, 0.0), (double)idset_count(&total->cpus));
        count_memory(&snapshot->grants[i], total, &sampler->pages[i], use);
        use->gpu_percent = mean_gpu_percent(snapshot->machine, total, nvml);
        use->is_idle = use->cpus < NOTICEABLE && use->gpu_percent < NOTICEABLE * 100;
    }
}

berth_status top_sample_take(berth_ledger *ledger, struct reading *last, struct nvml *nvml,
                             struct top_sample *sample, berth_error *error)
{
    CLEANUP(reading_free) struct reading before = *last;
    struct arena *arena = &sample->arena;

    *last = (struct reading){0};
    TRY(reading_take(last, error));
    TRY(berth_ledger_snapshot(ledger, &sample->snapshot, error));
    struct sampler sampler = {
        sample,
        sample->snapshot,
        &before,
        last,
        .ticks_per_cpu = (double)(MAX(last->taken_at - before.taken_at, 1) * sysconf(_SC_CLK_TCK)) / 1000,
        .pages = arena_array(arena, struct page_usage, sample->snapshot->count)};
    sample->jobs = arena_array(arena, struct job_use, sample->snapshot->count);
    sample->busy = arena_array(arena, double, MAX_IDS);
    for (int i = 0; sampler.pages && i < sample->snapshot->count; i++)
        page_usage_init(&sampler.pages[i], sample->snapshot->machine, arena);
    if (!arena->failed && holders_find(sample->snapshot, arena, &sampler.holders))
        measure(&sampler, nvml);
    return arena->failed ? fail_memory(error) : BERTH_OK;
}
