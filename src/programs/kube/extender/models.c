/* Keeps one copy of each machine and of each site's rules, however many hosts publish them. */
#include <stdlib.h>
#include <string.h>

#include "programs/kube/extender/cluster.h"
#include "programs/kube/publication.h"

struct site_rules {
    char *text;
    int references;
    berth_config *config;
};

static void site_release(struct cluster *cluster, struct site_rules *site)
{
    if (!site || --site->references)
        return;
    map_remove(&cluster->sites, site);
    berth_config_free(site->config);
    free(site->text);
    free(site);
}

/* The caller gives `site` back either way. */
static berth_status site_acquire(struct cluster *cluster, json_t *json, struct site_rules **site,
                                 berth_error *error)
{
    CLEANUP(freep) char *text = json_dumps(json, JSON_COMPACT);

    if (!text)
        return fail_memory(error);
    *site = map_find(&cluster->sites, text);
    if (*site) {
        (*site)->references++;
        return BERTH_OK;
    }
    *site = malloc(sizeof **site);
    if (!*site)
        return fail_memory(error);
    **site = (struct site_rules){.text = TAKE(text), .references = 1};
    if (!map_add(&cluster->sites, *site))
        return fail_memory(error);
    return config_from_json(MACHINE_ANNOTATION, json, &(*site)->config, error);
}

void model_release(struct cluster *cluster, struct host_model *model)
{
    if (!model || --model->references)
        return;
    if (model->text)
        map_remove(&cluster->models, model);
    berth_machine_free(model->machine);
    site_release(cluster, model->site);
    free(model->text);
    free(model);
}

static berth_status read_model(struct cluster *cluster, struct host_model *model, json_t *json,
                               berth_error *error)
{
    json_t *site = json_object_get(json, "site");
    const json_t *steered = json_object_get(json, "steered");

    if (!model->text || !map_add(&cluster->models, model))
        return fail_memory(error);
    if (!json_is_object(site))
        return fail(error, BERTH_INVALID,
                    MACHINE_ANNOTATION ": expected a JSON object with site and machine");
    TRY(site_acquire(cluster, site, &model->site, error));
    TRY(machine_from_json(MACHINE_ANNOTATION, json_object_get(json, "machine"), model->site->config,
                          &model->machine, error));
    for (size_t i = 0; i < json_array_size(steered); i++)
        machine_steer_resource(model->machine, object_string(json_array_get(steered, i), NULL));
    return model->machine->arena.failed ? fail_memory(error) : BERTH_OK;
}

berth_status model_acquire(struct cluster *cluster, const char *text, struct host_model **model,
                           berth_error *error)
{
    *model = map_find(&cluster->models, text);
    if (*model) {
        (*model)->references++;
        return BERTH_OK;
    }
    struct host_model *made = calloc(1, sizeof *made);
    if (!made)
        return fail_memory(error);
    *made = (struct host_model){.text = strdup(text), .references = 1, .serial = ++cluster->serial};
    json_auto_t *json = json_loads(text, 0, NULL);
    berth_status status = read_model(cluster, made, json, error);
    if (status == BERTH_OK)
        *model = made;
    else
        model_release(cluster, made);
    return status;
}
