#include "programs/slurm/options.h"

#include <string.h>

const char *const plugin_option_names[PLUGIN_OPTIONS] = {"berth-policy", "berth-hugepages", "berth-device",
                                                         "berth-request"};

const char *plugin_option_key(int option)
{
    return plugin_option_names[option] + strlen("berth-");
}

berth_status plugin_options_read(const char *const values[PLUGIN_OPTIONS], berth_request *request,
                                 berth_error *error)
{
    const struct doc *document;

    if (values[OPTION_REQUEST]) {
        TRY(doc_parse(&request->arena, "--berth-request", values[OPTION_REQUEST], &document, error));
        TRY(field_map(document, request_keys, error));
        request->document = document;
    }
    for (int i = 0; i < OPTION_REQUEST; i++)
        if (values[i])
            TRY(berth_request_set(request, plugin_option_key(i), values[i], error));
    return BERTH_OK;
}

static enum coverage assume_all(const berth_machine *machine, const struct device_req *key,
                                const struct device_req *req)
{
    (void)machine, (void)key, (void)req;
    return COVERS_ALL;
}

berth_status plugin_options_check(berth_request *request, const berth_config *config, berth_error *error)
{
    struct compile_ctx ctx = {&config->kinds, &config->policies, config->time, false, NULL, assume_all};
    struct job_spec spec;

    return request_compile(request, ctx, &request->arena, &spec, error);
}
