#include "host/power.h"

#include <stdio.h>

#include "host/irq/records.h"
#include "util/file.h"

#define CPU_FOLDER "/sys/devices/system/cpu/cpu%d"

enum setting { LATENCY, GOVERNOR, SETTINGS };

static const char *const files[] = {"power/pm_qos_resume_latency_us", "cpufreq/scaling_governor"};
static const char *const names[] = {"latency", "governor"};

struct cpu_setting {
    char file[128], record[64];
    struct shortstr value; /* empty if the grant leaves it alone */
};

/* In the kernel's file, 0 means no limit. */
static struct shortstr latency_text(int latency)
{
    struct shortstr value = {"n/a"};

    if (latency)
        snprintf(value.text, sizeof value.text, "%d", MAX(latency, 0));
    return value;
}

static struct cpu_setting setting_of(const struct grant *grant, int cpu, enum setting which)
{
    struct cpu_setting setting = {0};

    snprintf(setting.file, sizeof setting.file, CPU_FOLDER "/%s", cpu, files[which]);
    snprintf(setting.record, sizeof setting.record, RECORDS_FOLDER "/cpu%d-%s", cpu, names[which]);
    if (which == LATENCY && grant->power.has_latency)
        setting.value = latency_text(grant->power.latency);
    if (which == GOVERNOR && grant->power.governor)
        snprintf(setting.value.text, sizeof setting.value.text, "%s", grant->power.governor);
    return setting;
}

/* An idle sibling shares its core's clock and sleep states. */
static struct idset cpus_of(const struct grant *grant)
{
    struct idset cpus = {0};

    if (power_is_set(&grant->power) && grant->placement.machine->origin == ORIGIN_LIVE) {
        cpus = placement_held_cpus(&grant->placement);
        idset_intersect(&cpus, &grant->placement.machine->cpus);
    }
    return cpus;
}

static bool holds(const struct cpu_setting *setting)
{
    struct shortstr now;

    return !*setting->value.text || (file_read_line(now.text, sizeof now.text, "%s", setting->file) &&
                                     strcmp(now.text, setting->value.text) == 0);
}

static berth_status check_governor(const struct grant *grant, int cpu, berth_error *error)
{
    struct idset held = placement_held_cpus(&grant->placement);
    char line[MAX_ID_LIST];
    int64_t other;

    if (!file_read_line(line, sizeof line, CPU_FOLDER "/cpufreq/affected_cpus", cpu))
        return fail(error, BERTH_FAILED, "cannot choose a governor: CPU %d has no cpufreq driver", cpu);
    for (const char *cursor = line; number_scan(&cursor, &other); cursor += *cursor == ' ')
        if (other >= MAX_IDS || !idset_has(&held, (int)other))
            return fail(error, BERTH_FAILED,
                        "cannot choose a governor: CPU %d shares one with CPU %d, which is outside the grant",
                        cpu, (int)other);
    return BERTH_OK;
}

static berth_status fail_to_set(const struct cpu_setting *setting, int cpu, enum setting which,
                                berth_error *error)
{
    char known[256] = "";

    if (errno == EACCES || errno == EPERM)
        return fail(error, BERTH_FAILED, "setting the %s of CPUs needs root or berthd", names[which]);
    if (errno != EINVAL || which != GOVERNOR)
        return fail_errno(error, BERTH_FAILED, "cannot set %s", setting->file);
    file_read_line(known, sizeof known, CPU_FOLDER "/cpufreq/scaling_available_governors", cpu);
    return fail(error, BERTH_FAILED, "CPU %d has no governor %s; it has %s", cpu, setting->value.text,
                word_trim(known));
}

static berth_status apply(const struct grant *grant, int cpu, enum setting which, berth_error *error)
{
    const struct cpu_setting setting = setting_of(grant, cpu, which);
    struct shortstr before;

    if (holds(&setting))
        return BERTH_OK;
    if (which == GOVERNOR)
        TRY(check_governor(grant, cpu, error));
    if (!file_read_line(before.text, sizeof before.text, "%s", setting.file) || !records_make_folder() ||
        (access(setting.record, F_OK) != 0 && !file_replace(setting.record, before.text)) ||
        !file_write_line(setting.file, setting.value.text))
        return fail_to_set(&setting, cpu, which, error);
    return holds(&setting) ? BERTH_OK : fail(error, BERTH_FAILED, "%s did not take", setting.file);
}

berth_status power_apply(const struct grant *grant, berth_error *error)
{
    const struct idset cpus = cpus_of(grant);

    idset_foreach (cpu, &cpus)
        for (enum setting which = 0; which < SETTINGS; which++)
            TRY(apply(grant, cpu, which, error));
    return BERTH_OK;
}

/* A value that someone else has set in between stays. */
void power_restore(const struct grant *grant)
{
    const struct idset cpus = cpus_of(grant);
    struct shortstr before;

    idset_foreach (cpu, &cpus) {
        for (enum setting which = 0; which < SETTINGS; which++) {
            const struct cpu_setting setting = setting_of(grant, cpu, which);

            if (*setting.value.text &&
                file_read_line(before.text, sizeof before.text, "%s", setting.record) &&
                (!holds(&setting) || file_write_line(setting.file, before.text)))
                unlink(setting.record);
        }
    }
}

struct idset power_find_changed(const struct grant *grant)
{
    const struct idset cpus = cpus_of(grant);
    struct idset changed = {0};

    idset_foreach (cpu, &cpus) {
        for (enum setting which = 0; which < SETTINGS; which++) {
            const struct cpu_setting setting = setting_of(grant, cpu, which);

            if (!holds(&setting))
                idset_add(&changed, cpu);
        }
    }
    return changed;
}
