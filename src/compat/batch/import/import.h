/* A site's hosts, as its batch system's files have them. */
#pragma once

#include <jansson.h>

#include "util/arena.h"
#include "util/error.h"
#include "util/idset.h"
#include "util/lookup.h"
#include "util/numbers.h"

/*
 * A short file can expand to a great deal. Listed items are each host, key and word that the file names, and
 * each host's place in a partition. Written items are the nodes, devices and words of the output, in which
 * neighbouring hosts that are alike count once.
 */
enum { MAX_LISTED_ITEMS = 1000 * 1000, MAX_WRITTEN_ITEMS = 250 * 1000, MAX_HOST_WORDS = 256 };

struct site_host {
    const char *name;
    int cores, threads;
    int nodes;          /* each its own socket */
    int *cores_by_node; /* NULL if they are even */
    int *node_ids;      /* NULL for 0, 1, 2 and so on */
    int64_t memory;     /* of all nodes */
    int64_t reserve;    /* likewise */
    int weight;         /* NONE unless stated */
    json_t *devices;    /* a list of groups: see site_add_devices(); borrowed from the site */
    json_t *groups;     /* likewise; may be NULL */
    struct strings partitions, properties;
    const char *state; /* NULL if it is up */
    bool counts_cores; /* whether the batch system calls each core one CPU */
};

struct site {
    struct arena arena;
    const char *source; /* the file that is being read */
    int line;
    bool is_piped; /* whether the first file is standard input, and so has none beside it */
    struct site_host *hosts;
    int host_count;
    int item_count;
    struct lookup indexes; /* of the hosts, by name */
    json_t *partitions;    /* their settings, by name; borrowed from `owned`; may be NULL */
    json_t *owned;         /* an array of all that hosts borrow */
    struct strings warnings;
    berth_error *error;
};

/* Words the message as "FILE:LINE: ...". */
void site_complain(const struct site *site, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define site_fail(site, ...) (site_complain(site, __VA_ARGS__), (berth_status)BERTH_INVALID)

/* A failure of these two shows in the arena. */
void site_warn(struct site *site, const char *sentence);
json_t *site_new_object(struct site *site);

/* An empty list of devices. A failure shows in the arena. */
json_t *site_new_list(struct site *site);

/* Adds `count` like devices to a list. `model` may be NULL, and so may `nodes`, a list of the nodes near
 * them. */
berth_status site_add_devices(struct site *site, json_t *list, const char *kind, const char *model, int count,
                              const struct idset *nodes);

/* The settings of a partition, which it makes if need be. A failure shows in the arena. */
json_t *site_partition(struct site *site, const char *name);

/* Adds those of a list with commas, which may be NULL. Hosts of one line share their properties. */
berth_status site_add_words(struct site *site, const char *list, struct strings *words);

/* Fails at a character that only looks like the one that was meant. `text` may be NULL. */
berth_status site_check_characters(const struct site *site, const char *text);

berth_status site_count_items(struct site *site, int count);

/* Expands a host list, and counts its hosts towards MAX_LISTED_ITEMS. */
berth_status site_list_hosts(struct site *site, const char *list, struct strings *names);

/* A NULL `text` keeps the default. */
berth_status site_read_number(const struct site *site, const char *key, const char *text, int least,
                              int *number);

/* Each adds copies of `like`: one, or one for each name of a host list. */
berth_status site_add_host(struct site *site, const char *name, const struct site_host *like);
berth_status site_add_hosts(struct site *site, const char *list, const struct site_host *like);

/* NULL if there is none. Valid until the next host is added. */
struct site_host *site_find_host(const struct site *site, const char *name);

/* Cuts the next line from `*rest`, and counts it. NULL at the end. */
char *site_next_line(struct site *site, char **rest);

/* For the format of a message. */
#define SINFO_COMMAND_FORMAT "sinfo -N -o '%%N %%R %%z %%m %%w %%f %%G'"

/* Each changes `content`. */
berth_status import_slurm_conf(struct site *site, char *content);
berth_status import_sinfo(struct site *site, char *content);
berth_status import_torque_nodes(struct site *site, char *content);
berth_status import_layout(struct site *site, char *content, struct site_host *host);

/* The file's text, in the site's arena. It becomes the site's source. */
berth_status site_open(struct site *site, const char *path, char **content);

/* Slurm's "gpu:a100:4(S:0-1),nic". A type becomes the devices' model. */
berth_status slurm_read_gres(struct site *site, const char *list, struct site_host *host);

/* Gives the hosts' devices the types and the places that the gres.conf beside the site's source tells. */
berth_status import_gres_conf(struct site *site);

berth_status site_to_json(struct site *site, json_t **json);
