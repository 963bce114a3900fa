/* Reads the annotations by which a pod asks CRI-O for low latency, as CRI-O 1.34 reads them. */
#include <string.h>

#include "compat/pod/pod.h"
#include "util/numbers.h"

static bool has_value(const struct doc *doc, const char *value)
{
    return doc && doc->text && strcmp(doc->text, value) == 0;
}

static bool disables(const struct doc *doc)
{
    return has_value(doc, "disable") || has_value(doc, "true");
}

static berth_status read_c_states(const struct doc *doc, struct power *power, berth_error *error)
{
    static const char prefix[] = "max_latency:";

    if (!doc || power->has_latency)
        return BERTH_OK;
    if (has_value(doc, "enable") || has_value(doc, "disable")) {
        power->has_latency = true;
        power->latency = has_value(doc, "enable") ? NONE : 0;
        return BERTH_OK;
    }
    if (!doc->text || strncmp(doc->text, prefix, strlen(prefix)) != 0)
        return doc_expected(doc, error, "enable, disable or max_latency:MICROSECONDS");
    struct doc number = *doc;
    number.text += strlen(prefix);
    return field_latency(&number, power, error);
}

berth_status pod_read_crio_annotations(const struct doc *annotations, struct pod *pod, berth_error *error)
{
    const struct doc *interrupts = doc_get(annotations, "irq-load-balancing" CRIO_SUFFIX);

    pod->unbalanced |= disables(doc_get(annotations, "cpu-load-balancing" CRIO_SUFFIX));
    pod->keeps_housekeeping = !pod->moves_interrupts && has_value(interrupts, "housekeeping");
    pod->moves_interrupts |= pod->keeps_housekeeping || disables(interrupts);
    if (!pod->power.governor)
        TRY(field_governor(doc_get(annotations, "cpu-freq-governor" CRIO_SUFFIX), &pod->power, error));
    return read_c_states(doc_get(annotations, "cpu-c-states" CRIO_SUFFIX), &pod->power, error);
}
