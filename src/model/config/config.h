/* The site's settings. Nothing changes them once they are read. */
#pragma once

#include "model/config/kinds.h"
#include "model/config/policy.h"
#include "model/config/service.h"
#include "model/config/submit.h"
#include "util/doc/field.h"

enum enforcement { ENFORCE_AFFINITY, ENFORCE_CGROUP };
extern const char *const enforcement_names[];

enum packing { PACKING_FILL, PACKING_BALANCE };

/* Each half counts only if its origin is set. */
struct reserve {
    struct idset cpus;
    int64_t memory; /* on each node */
    const struct doc *cpus_origin;
    const struct doc *memory_origin;
};

/* A group, or the nodes that a device is local to. */
struct node_group {
    const char *name;
    struct idset nodes; /* kernel ids */
    const struct doc *origin;
};

struct node_groups {
    struct node_group *item;
    int count;
};

enum { MAX_KINDS = 256, MAX_KIND_RULES = 1024 };

/* Makes matching devices one kind. Every condition that is given must hold. */
struct kind_rule {
    int kind;
    int vendor, product;        /* -1 for any */
    int class_code, class_mask; /* a mask of 0 for any */
    struct strings names;       /* shell patterns, for a name or a PCI address */
};

struct berth_config {
    struct arena arena;
    struct reserve reserve;
    struct policy_table policies;
    struct node_groups groups;
    struct strings kinds; /* the built-in ones first */
    struct kind_rule *kind_rules;
    int kind_rule_count, kind_test_count; /* a rule is one test, or one for each of its names */
    struct node_groups localities;        /* each named after its device */
    struct strings partitions, properties;
    bool slots_are_threads;
    enum packing packing;
    enum enforcement enforcement;
    bool enforcement_stated;
    bool isolate;
    int64_t time; /* milliseconds, or FOREVER */
    bool isolate_memory;
    bool named;              /* by the caller, rather than found in the default place */
    const char *host_ledger; /* NULL for the usual place */
    struct service_config service;
    struct submit_config submit;
    const struct doc *pbs_resources; /* what each of the site's own stands for; may be NULL */
    const struct doc *document;      /* these two may be NULL */
    const struct doc *resources;     /* a selector for each extended resource */
};

DEFINE_CLEANUP(berth_config *, berth_config_free)

/* The keys that bear on placing but are no part of a machine's description. NULL on failure. */
json_t *config_rules_to_json(const berth_config *config);

/* Those keys, and the ones that shape the live host's machine. NULL on failure. */
json_t *config_site_to_json(const berth_config *config);
berth_status config_from_json(const char *source, json_t *json, berth_config **config, berth_error *error);

/* Machine descriptions have these keys too. */
berth_status reserve_read(const struct doc *doc, struct reserve *reserve, berth_error *error);
berth_status node_groups_read(struct arena *arena, const struct doc *doc, struct node_groups *groups,
                              berth_error *error);
berth_status resources_check(const struct doc *map, berth_error *error);

/* Gives the index of a kind of device, which is checked and added if it is new. */
berth_status kind_add(struct arena *arena, struct strings *kinds, const char *name, const struct doc *origin,
                      int *kind, berth_error *error);
