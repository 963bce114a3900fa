/* Which report answers a call for the list or the topology. */
#include "report/report.h"

#include "compat/slurm/export.h"
#include "util/doc/json.h"
#include "util/doc/yaml_write.h"

static berth_status report_cluster(const berth_machine *cluster, berth_format format, char **string,
                                   berth_error *error)
{
    struct strbuf text = {0};

    if (format == BERTH_FORMAT_JSON) {
        strbuf_add_json(&text, cluster_to_json(cluster));
        strbuf_add(&text, "\n");
    } else {
        strbuf_add_cluster(&text, cluster);
    }
    return strbuf_take(&text, string, error);
}

static berth_status report_machine(const berth_machine *machine, char **string, berth_error *error)
{
    struct strbuf text = {0};

    *string = NULL;
    if (machine->host_count)
        return fail(error, BERTH_INVALID, "%s is a cluster; expected one host", machine->source);
    json_t *json = machine_to_description(machine, true);
    if (machine->arch)
        json_put(&json, "arch", json_string(machine->arch));
    strbuf_add_yaml(&text, json);
    return strbuf_take(&text, string, error);
}

static berth_status report_to_slurm(berth_ledger *ledger, berth_format format, char **string,
                                    berth_error *error)
{
    static const struct drains no_drains;
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;
    CLEANUP(strbuf_free) struct strbuf text = {0};

    *string = NULL;
    if (!ledger->machine->host_count)
        TRY(berth_ledger_snapshot(ledger, &snapshot, error));
    TRY(strbuf_add_slurm_conf(&text, snapshot ? snapshot->machine : ledger->machine,
                              snapshot ? snapshot->usage->drains : &no_drains,
                              format == BERTH_FORMAT_GRES_CONF, error));
    return strbuf_take(&text, string, error);
}

static berth_status report(berth_ledger *ledger, bool topology, berth_format format, char **string,
                           berth_error *error)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;
    struct strbuf text = {0};

    *string = NULL;
    if (format > BERTH_FORMAT_JSON)
        return fail(error, BERTH_INVALID, "this format describes one grant; expected text or json");
    if (ledger->machine->host_count && topology)
        return report_cluster(ledger->machine, format, string, error);
    TRY(berth_ledger_snapshot(ledger, &snapshot, error));
    if (format == BERTH_FORMAT_JSON) {
        strbuf_add_json(&text, topology ? topology_to_json(snapshot) : list_to_json(snapshot));
        strbuf_add(&text, "\n");
    } else if (topology) {
        strbuf_add_topology(&text, snapshot, format == BERTH_FORMAT_COLOR);
    } else {
        strbuf_add_list(&text, snapshot);
    }
    return strbuf_take(&text, string, error);
}

berth_status berth_ledger_list(berth_ledger *ledger, berth_format format, char **text, berth_error *error)
{
    return report(ledger, false, format, text, error);
}

berth_status berth_ledger_topology(berth_ledger *ledger, berth_format format, char **text, berth_error *error)
{
    if (format == BERTH_FORMAT_SLURM_CONF || format == BERTH_FORMAT_GRES_CONF)
        return report_to_slurm(ledger, format, text, error);
    if (format == BERTH_FORMAT_MACHINE)
        return report_machine(ledger->machine, text, error);
    return report(ledger, true, format, text, error);
}
