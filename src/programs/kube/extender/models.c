/* One copy of each machine and of each site's rules, however many hosts publish them. */
#include <stdlib.h>
#include <string.h>

#include "programs/kube/extender/cluster.h"
#include "programs/kube/publication.h"

struct site {
    char *text;
    int users;
    berth_config *config;
};

static void site_give_back(struct cluster *cluster, struct site *site)
{
    if (!site || --site->users)
        return;
    if (site->text)
        tree_remove(&cluster->sites, site);
    berth_config_free(site->config);
    free(site->text);
    free(site);
}

/* The caller gives `site` back either way. */
static berth_status site_take(struct cluster *cluster, json_t *json, struct site **site, berth_error *error)
{
    char *text = json_dumps(json, JSON_COMPACT);

    *site = text ? tree_find(&cluster->sites, text) : NULL;
    if (*site || !(*site = calloc(1, sizeof **site))) {
        free(text);
        return *site && ++(*site)->users ? BERTH_OK : fail_memory(error);
    }
    **site = (struct site){.text = text, .users = 1};
    if (!text || !tree_add(&cluster->sites, *site))
        return fail_memory(error);
    return config_from_json(MACHINE_ANNOTATION, json, &(*site)->config, error);
}

void model_give_back(struct cluster *cluster, struct model *model)
{
    if (!model || --model->users)
        return;
    if (model->text)
        tree_remove(&cluster->models, model);
    berth_machine_free(model->machine);
    site_give_back(cluster, model->site);
    free(model->text);
    free(model);
}

static berth_status fill(struct cluster *cluster, struct model *model, json_t *json, berth_error *error)
{
    json_t *site = json_object_get(json, "site");

    if (!model->text || !tree_add(&cluster->models, model))
        return fail_memory(error);
    if (!json_is_object(site))
        return fail(error, BERTH_INVALID,
                    MACHINE_ANNOTATION ": expected a JSON object with site and machine");
    TRY(site_take(cluster, site, &model->site, error));
    return machine_from_json(MACHINE_ANNOTATION, json_object_get(json, "machine"), model->site->config,
                             &model->machine, error);
}

berth_status model_take(struct cluster *cluster, const char *text, struct model **model, berth_error *error)
{
    *model = tree_find(&cluster->models, text);
    if (*model) {
        (*model)->users++;
        return BERTH_OK;
    }
    struct model *made = calloc(1, sizeof *made);
    if (!made)
        return fail_memory(error);
    *made = (struct model){.text = strdup(text), .users = 1, .serial = ++cluster->serial};
    json_t *json = json_loads(text, 0, NULL);
    berth_status status = fill(cluster, made, json, error);
    json_decref(json);
    if (status == BERTH_OK)
        *model = made;
    else
        model_give_back(cluster, made);
    return status;
}
