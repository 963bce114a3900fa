/* What a picture shows, before any of it has a position. */
#pragma once

#include "report/report.h"

/* A grant in the picture: the holder of some CPUs, memory and devices. */
struct drawn_grant {
    const struct grant *grant;
    const struct placement *placement; /* the grant's */
    const char *name;
    char letters[8];
    int colour;
    bool planned;
};

/* Who has a CPU or a device. */
struct occupancy {
    const struct drawn_grant *holder; /* NULL for nobody */
    int task;
    bool idle; /* kept from others, but not given to the job */
    bool remote;
};

/* A host, which in a cluster may stand for all that are like it. */
struct host_view {
    const berth_machine *machine;
    const char *name;
    int hosts;
    bool in_cluster;
    bool folded; /* only named, for lack of room; it then has none of what follows */
    struct host_usage usage;
    struct occupancy *cpus; /* by id */
    struct occupancy *devices;
};

/* What an audit has found. */
struct drawn_finding {
    const char *verdict, *text;
    const char *grant; /* may be NULL */
    struct idset cpus, nodes;
};

struct scene {
    struct arena arena;
    const berth_machine *machine;
    const char *title;
    struct strings subtitles;
    const berth_answer *refusal; /* may be NULL */

    struct drawn_grant *holders;
    int holder_count;
    struct host_view *views;
    int view_count;
    int hosts_left_out;

    bool audited;
    struct drawn_finding *findings;
    int finding_count;
};

/*
 * `snapshot` is NULL for a cluster, and `plan` may be. The scene borrows from both, and a failure shows in
 * its arena.
 */
void scene_compose(struct scene *scene, const berth_machine *machine, const berth_snapshot *snapshot,
                   const berth_answer *plan);

/* Borrows from `findings`. */
void scene_add_findings(struct scene *scene, const struct findings *findings);

/* The text lives as long as the scene. "" on failure. */
const char *scene_printf(struct scene *scene, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Whether that task of the holder is on the view's host. */
bool view_has_task(const struct host_view *view, const struct drawn_grant *holder, int task);

/* Whether a node's memory is local to none of the part's CPUs. */
bool memory_is_remote(const berth_machine *machine, const struct task_alloc *alloc, int node);
