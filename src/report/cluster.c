/* A cluster's hosts. However large a machine is, it is one host, with its nodes inside. */
#include "report/report.h"
#include "report/table.h"
#include "util/doc/json.h"

static int64_t node_bytes(const berth_machine *machine, const struct node *node)
{
    int64_t bytes = 0;

    for (int pool = 0; pool < machine->pool_count; pool++)
        bytes += node->installed[pool] * machine->page_size[pool];
    return bytes;
}

static void put_names(struct table *table, const struct strings *names)
{
    for (int i = 0; i < names->count; i++)
        strbuf_printf(&table->cell, "%s%s", i ? "," : "", names->item[i]);
    table_next(table);
}

static void add_row(struct table *table, const berth_machine *host)
{
    const int counts[] = {host->socket_count, host->node_count, host->core_count, idset_count(&host->cpus)};
    int64_t bytes = 0;

    table_put(table, host->name);
    for (size_t i = 0; i < LENGTH(counts); i++) {
        strbuf_printf(&table->cell, "%d", counts[i]);
        table_next(table);
    }
    for (int node = 0; node < host->node_count; node++)
        bytes += node_bytes(host, &host->nodes[node]);
    table_put(table, size_rounded(bytes).text);
    for (int kind = 0; kind < host->kinds.count; kind++) {
        int count = 0;

        for (int i = 0; i < host->device_count; i++)
            count += host->devices[i].kind == kind;
        if (count)
            strbuf_printf(&table->cell, "%s%s=%d", table->cell.length ? "," : "", host->kinds.item[kind],
                          count);
    }
    table_next(table);
    strbuf_printf(&table->cell, "%d", host->weight);
    table_next(table);
    put_names(table, &host->partitions);
    put_names(table, &host->properties);
}

void strbuf_add_cluster(struct strbuf *text, const berth_machine *cluster)
{
    static const char *const headings[] = {"HOST",    "SOCKETS", "NODES",      "CORES",      "CPUS", "MEMORY",
                                           "DEVICES", "WEIGHT",  "PARTITIONS", "PROPERTIES", NULL};
    struct table table = {0};

    table_head(&table, headings);
    for (int i = 0; i < cluster->host_count; i++)
        add_row(&table, cluster->hosts[i]);
    strbuf_printf(text, "%s: ", cluster->name);
    strbuf_add_hardware_summary(text, cluster);
    strbuf_add(text, "\n");
    table_finish(&table, text);
}

static json_t *host_to_json(const berth_machine *host)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *idle = snapshot_new(host);
    json_t *json = idle ? topology_to_json(idle) : NULL;

    json_object_del(json, "ledger");
    json_put(&json, "weight", json_integer(host->weight));
    return json;
}

json_t *cluster_to_json(const berth_machine *cluster)
{
    json_t *hosts = json_array();

    for (int i = 0; i < cluster->host_count; i++)
        json_push(&hosts, host_to_json(cluster->hosts[i]));
    return json_pack("{ssso}", "name", cluster->name, "hosts", hosts);
}
