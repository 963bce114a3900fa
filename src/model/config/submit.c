#include "model/config/config.h"

berth_status submit_config_read(struct arena *arena, const struct doc *doc, struct submit_config *submit,
                                berth_error *error)
{
    static const char *const keys[] = {"to", "cluster", "partitions", NULL};
    static const char *const targets[] = {"slurm", "local", NULL};
    int local = false;

    TRY(field_map(doc, keys, error));
    TRY(field_choice(doc_get(doc, "to"), targets, &local, error));
    submit->local = local;
    TRY(field_name(doc_get(doc, "cluster"), &submit->cluster, error));
    if (submit->cluster && submit->cluster[0] != '/')
        return doc_expected(doc_get(doc, "cluster"), error, "the absolute path of a file");
    return field_names(arena, doc_get(doc, "partitions"), &submit->partitions, error);
}

bool berth_config_submits_locally(const berth_config *config)
{
    return config->submit.local;
}

const char *berth_config_cluster(const berth_config *config)
{
    return config->submit.cluster;
}
