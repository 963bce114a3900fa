#include "report/picture/picture.h"

#include "report/picture/canvas.h"

static void scene_free(struct scene *scene)
{
    arena_free(&scene->arena);
}

berth_status picture_draw(berth_ledger *ledger, const berth_answer *plan, const struct findings *findings,
                          berth_format format, char **text, berth_error *error)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;
    struct strbuf document = {0};
    CLEANUP(scene_free) struct scene scene = {0};

    *text = NULL;
    if (!ledger->machine->host_count)
        TRY(berth_ledger_snapshot(ledger, &snapshot, error));
    scene_compose(&scene, snapshot ? snapshot->machine : ledger->machine, snapshot, plan);
    if (findings)
        scene_add_findings(&scene, findings);
    (format == BERTH_FORMAT_HTML ? strbuf_add_html : strbuf_add_svg)(&document, &scene);
    return strbuf_take(&document, text, error);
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
    if (plan && (berth_answer_name(plan) || !is_part_of(answer_machine(plan), ledger->machine)))
        return fail(error, BERTH_INVALID, "expected an answer of berth_ledger_plan() for this ledger");
    return picture_draw(ledger, plan, NULL, format, text, error);
}
