/* Checks for a slurmd without berth's plugin, which would hand out the same cores as the ledger. */
#include <errno.h>

#include "report/doctor/doctor.h"

#define PLUGIN "/berth/spank_berth.so"

bool slurm_has_plugin(struct doctor *doctor)
{
    return host_read(&doctor->host, "%s/slurm-host", ledger_host_folder(doctor->machine->config)) != NULL;
}

static const char *find_plugin(const struct host_files *host)
{
    static const char *const places[] = {"/usr/lib*" PLUGIN, "/usr/lib/*" PLUGIN, "/usr/local/lib*" PLUGIN,
                                         "/usr/local/lib/*" PLUGIN};

    for (size_t i = 0; i < LENGTH(places); i++) {
        struct strings found = host_list(host, places[i]);

        if (found.count)
            return found.item[0];
    }
    return NULL;
}

/* As PlugStackConfig says, and by default beside slurm.conf. NULL on failure. */
static const char *find_stack(struct doctor *doctor, const char *path, const char *settings)
{
    const char *line = host_find_line(&doctor->host, settings, "^[ \t]*PlugStackConfig[ \t]*=");
    const char *name = line ? line + strcspn(line, "=") + 1 : "plugstack.conf";
    const char *slash = strrchr(path, '/');

    name += strspn(name, " \t\"");
    return arena_printf(&doctor->arena, "%.*s%.*s", *name == '/' || !slash ? 0 : (int)(slash + 1 - path),
                        path, (int)strcspn(name, " \t\r\"#"), name);
}

static void add_plugin_fix(struct doctor *doctor, const char *stack)
{
    const struct host_files *host = &doctor->host;
    const char *plugin = find_plugin(host);
    bool listed = stack && host_find_line(host, host_read(host, "%s", stack), "^[^#]*spank_berth\\.so");

    if (!listed && !(plugin && stack)) {
        add_advice(doctor,
                   "Install spank_berth.so and name it in the site's plugstack.conf. Or drain this host in "
                   "Slurm, and take it out:");
        add_fix(doctor, "systemctl disable --now slurmd.service");
        return;
    }
    add_advice(doctor, "With berth's plugin Slurm alone chooses cores, and berth run is refused here.");
    if (!listed)
        add_fix(doctor, "printf '\\nrequired %%s\\n' %s >>%s", doctor_quote(doctor, plugin),
                doctor_quote(doctor, stack));
    add_fix(doctor, "systemctl restart slurmd.service");
}

/* A host that fetches its settings from the controller has no slurm.conf to add to. */
static void report_unmanaged_slurmd(struct doctor *doctor, const struct strings *slurmd)
{
    const char *path = option_value(slurmd, "-f", "/etc/slurm/slurm.conf");
    const char *settings = host_read(&doctor->host, "%s", path);

    if (host_find_line(&doctor->host, settings, "^[ \t]*TaskPlugin[ \t]*=[^#]*(affinity|cgroup)"))
        add_result(doctor, "slurm", VERDICT_CONFLICT,
                   "slurmd pins its jobs to cores that berth hands out too");
    else
        add_result(doctor, "slurm", VERDICT_WARNING,
                   "slurmd starts jobs that berth does not know, which may run on granted cores");
    add_plugin_fix(doctor, settings ? find_stack(doctor, path, settings) : NULL);
}

void check_slurm(struct doctor *doctor)
{
    const struct strings slurmd = host_find_process(&doctor->host, "slurmd");
    const char *dir = ledger_host_folder(doctor->machine->config);

    if (!slurmd.count && !host_shows_processes(&doctor->host)) {
        report_unreadable(doctor, "slurm", "root's processes");
    } else if (slurm_has_plugin(doctor)) {
        if (slurmd.count) {
            add_result(doctor, "slurm", VERDICT_OK,
                       "slurmd has berth's plugin, so Slurm alone chooses cores");
            return;
        }
        add_result(doctor, "slurm", VERDICT_WARNING,
                   "no slurmd runs, but the host is marked as Slurm's, so berth refuses all jobs");
        add_advice(doctor, "Start slurmd; or, if the host has left Slurm:");
        add_fix(doctor, "rm %s/slurm-host", doctor_quote(doctor, dir));
    } else if (!slurmd.count) {
        add_result(doctor, "slurm", VERDICT_OK, "no slurmd runs");
    } else if (errno != ENOENT) {
        report_unreadable(doctor, "slurm", dir);
    } else {
        report_unmanaged_slurmd(doctor, &slurmd);
    }
}
