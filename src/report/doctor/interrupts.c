/* Checks for interrupts that may run on granted cores, and could run elsewhere. */
#include <sys/stat.h>

#include "report/doctor/doctor.h"

#define IRQ_DIR "/proc/irq/"

/* Interrupts by where they would go. */
struct irq_moves {
    struct strings targets; /* lists of CPUs */
    struct strbuf *numbers; /* for each of those */
    int count;
};

/* An interrupt that the kernel manages cannot be moved, and its file is read-only. */
static bool read_movable(const struct host_files *host, const char *path, struct idset *cpus)
{
    const char *list = host_read(host, "%s", path);
    struct stat file;

    return list && idset_parse(list, cpus) && stat(host_path(host, path), &file) == 0 &&
           file.st_mode & S_IWUSR;
}

/* Each interrupt keeps those of its CPUs that are not granted, since they are often near its device. */
static struct irq_moves plan_moves(struct doctor *doctor, const struct strings *files,
                                   const struct idset *held, const struct idset *spare)
{
    struct irq_moves moves = {.numbers = arena_array(&doctor->arena, struct strbuf, files->count)};

    for (int i = 0; i < files->count && moves.numbers; i++) {
        const char *number = files->item[i] + strlen(IRQ_DIR);
        struct idset cpus = {0};

        if (!read_movable(&doctor->host, files->item[i], &cpus) || !idset_overlaps(&cpus, held))
            continue;
        idset_intersect(&cpus, spare);
        const char *list = idset_string(&doctor->arena, idset_is_empty(&cpus) ? spare : &cpus);
        int target = list ? strings_intern(&doctor->arena, &moves.targets, list) : NONE;
        if (target != NONE)
            strbuf_printf(&moves.numbers[target], " %.*s", (int)strcspn(number, "/"), number);
        moves.count++;
    }
    return moves;
}

static void check_held(struct doctor *doctor, const struct idset *held)
{
    const struct strings files = host_list(&doctor->host, IRQ_DIR "[0-9]*/smp_affinity_list");
    const struct shortstr granted = idset_named("CPU", held);
    struct idset spare = doctor->machine->cpus;

    idset_subtract(&spare, held);
    struct irq_moves moves = plan_moves(doctor, &files, held, &spare);
    if (!files.count)
        add_result(doctor, "interrupts", VERDICT_UNKNOWN,
                   "the kernel does not show which CPUs take interrupts");
    else if (!moves.count)
        add_result(doctor, "interrupts", VERDICT_OK, "no movable interrupt may run on granted %s",
                   granted.text);
    else
        add_result(doctor, "interrupts", VERDICT_WARNING, "%d movable interrupt%s may run on granted %s",
                   moves.count, plural(moves.count), granted.text);
    bool can_move = moves.count && !idset_is_empty(&spare);
    if (moves.count)
        add_advice(doctor, "%s",
                   can_move
                       ? "This is for today's grants. With isolate: true in the config, berthd does it for "
                         "each job, and undoes it."
                       : "All CPUs are granted. Keep some back with reserved in the config.");
    if (can_move && host_has_systemd(&doctor->host) && host_find_process(&doctor->host, "irqbalance").count)
        add_fix(doctor, "systemctl stop irqbalance.service");
    for (int i = 0; i < moves.targets.count; i++) {
        const char *numbers = arena_take(&doctor->arena, &moves.numbers[i]);

        if (can_move)
            add_fix(doctor, "for irq in%s; do echo %s >" IRQ_DIR "$irq/smp_affinity_list; done", numbers,
                    moves.targets.item[i]);
    }
}

void check_interrupts(struct doctor *doctor)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;
    struct idset held = {0};
    berth_error why;
    berth_status status = berth_ledger_snapshot(doctor->ledger, &snapshot, &why);

    for (int i = 0; status == BERTH_OK && i < snapshot->count; i++) {
        struct idset cpus = placement_held_cpus(&snapshot->grants[i].placement);

        idset_unite(&held, &cpus);
    }
    doctor->arena.failed |= status == BERTH_NO_MEMORY;
    if (status != BERTH_OK)
        add_result(doctor, "interrupts", VERDICT_UNKNOWN, "cannot tell which cores are granted: %s",
                   why.message);
    else if (idset_is_empty(&held))
        add_result(doctor, "interrupts", VERDICT_OK, "no cores are granted now");
    else
        check_held(doctor, &held);
}
