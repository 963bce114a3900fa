/* An audit's findings, as text, JSON or a picture. */
#include "report/picture/picture.h"
#include "util/doc/json.h"

static void add_findings(struct strbuf *text, const struct findings *findings)
{
    for (const struct finding *finding = findings->item; finding < findings->item + findings->count;
         finding++)
        strbuf_printf(text, "%s: %s%s%s\n", finding_verdict(finding), finding->grant ? finding->grant : "",
                      finding->grant ? ": " : "", finding->text);
    if (!findings->count)
        strbuf_add(text, "the kernel agrees with the ledger\n");
}

berth_status berth_ledger_audit(berth_ledger *ledger, bool repair, berth_format format, char **text,
                                bool *broken, berth_error *error)
{
    CLEANUP(findings_free) struct findings findings = {0};
    struct strbuf lines = {0};

    *text = NULL;
    *broken = false;
    if (ledger->machine->origin != ORIGIN_LIVE)
        return fail(error, BERTH_INVALID, "only the live host has a kernel to audit");
    TRY(ledger->ops->audit(ledger, repair, &findings, error));
    for (int i = 0; i < findings.count; i++)
        *broken |= findings.item[i].broken && !findings.item[i].repaired;
    if (format_is_picture(format))
        return picture_draw(ledger, NULL, &findings, format, text, error);
    if (format == BERTH_FORMAT_JSON) {
        strbuf_add_json(&lines, findings_to_json(&findings));
        strbuf_add(&lines, "\n");
    } else {
        add_findings(&lines, &findings);
    }
    return strbuf_take(&lines, text, error);
}
