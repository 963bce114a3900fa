/* Grants and machines, for people and for other tools. */
#pragma once

#include "ledger/ledger.h"
#include "util/user.h"

/* Huge pages of all sizes from one node, or from all if `node_id` is NONE. */
int64_t task_alloc_huge_bytes(const struct task_alloc *alloc, int node_id);

/* For people, as lines. */
void strbuf_describe_grant(struct strbuf *text, const struct grant *grant);

/* One of the formats that describe a grant to another tool. */
void strbuf_add_for_tool(struct strbuf *text, const struct grant *grant, berth_format format);

/* Lists the parts of the grant that such a format cannot express. `text` starts empty. */
void strbuf_add_omissions(struct strbuf *text, const struct grant *grant, berth_format format);

struct shortstr utc_time(int64_t seconds);

/* "5m": a rough length of time. */
void strbuf_add_age(struct strbuf *text, int64_t seconds);

/* The fields that listings add to an answer. `command` may be NULL. */
void put_owner(json_t **json, uid_t uid, int64_t since, const char *command);

/* Grants are marked with these, in the ledger's order. */
extern const char grant_letters[];

/* "2 sockets, 2 nodes, 8 cores, 16 CPUs"; of a cluster, "5 hosts, 304 cores". */
void strbuf_add_hardware_summary(struct strbuf *text, const berth_machine *machine);

struct idset node_sockets(const berth_machine *machine, int node);

/* The index after the device `first` and after the VFs of the same parent that follow it. */
int vf_group_end(const berth_machine *machine, int first);

typedef berth_status history_source(void *source, history_visitor *visit, void *context, berth_error *error);
berth_status report_history(history_source *read, void *source, berth_format format, char **text,
                            berth_error *error);

json_t *list_to_json(const berth_snapshot *snapshot);
void strbuf_add_list(struct strbuf *text, const berth_snapshot *snapshot);

json_t *topology_to_json(const berth_snapshot *snapshot);
void strbuf_add_topology(struct strbuf *text, const berth_snapshot *snapshot, bool color);

json_t *cluster_to_json(const berth_machine *cluster);
void strbuf_add_cluster(struct strbuf *text, const berth_machine *cluster);

/* Who holds each CPU and device: an index into the snapshot's grants, or NONE. */
struct holders {
    int *of_cpu; /* by id */
    int *of_device;
};

/* In `arena`. False on failure. */
bool holders_find(const berth_snapshot *snapshot, struct arena *arena, struct holders *holders);
