#include "picture/picture.h"

#include "picture/canvas.h"
#include "report/survey.h"

berth_status picture_draw(berth_ledger *ledger, const berth_answer *plan, const json_t *findings,
                          berth_format format, char **text, berth_error *error)
{
    bool is_cluster = ledger->machine->host_count > 0;
    struct snapshot snapshot = {0};
    berth_status status = is_cluster ? BERTH_OK : survey_read(ledger, &snapshot, error);

    *text = NULL;
    if (status == BERTH_OK) {
        struct text document = {0};
        struct scene scene;

        scene_compose(&scene, ledger, is_cluster ? NULL : &snapshot, plan);
        if (findings)
            scene_add_findings(&scene, findings);
        (format == BERTH_FORMAT_HTML ? text_add_html : text_add_svg)(&document, &scene);
        arena_free(&scene.arena);
        status = text_take(&document, text, error);
    }
    snapshot_free(&snapshot);
    return status;
}

static bool is_part_of(const berth_machine *host, const berth_machine *machine)
{
    return host == machine || (host->index < machine->host_count && machine->hosts[host->index] == host);
}

berth_status berth_ledger_draw(berth_ledger *ledger, const berth_answer *plan, berth_format format,
                               char **text, berth_error *error)
{
    *text = NULL;
    if (!format_is_picture(format))
        return fail(error, BERTH_INVALID, "a picture comes as SVG or HTML");
    if (plan && (plan->name || !is_part_of(plan->machine, ledger->machine)))
        return fail(error, BERTH_INVALID, "expected an answer of berth_ledger_plan() for this ledger");
    return picture_draw(ledger, plan, NULL, format, text, error);
}
