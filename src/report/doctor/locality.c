/* Checks for devices whose node the firmware does not report. */
#include "report/doctor/doctor.h"
#include "util/doc/json.h"

#define DEFAULT_CONFIG_DIR "/etc/berth"

/* A VF follows its parent, if that is a device too. */
static bool needs_entry(const berth_machine *machine, int index)
{
    const struct device *device = &machine->devices[index];

    return !machine_locality(machine, index)->known &&
           !(device->parent && machine_find_called(machine, device->parent) != NONE);
}

/* Only YAML in block style, and without the key, stays valid with a key added at its end. */
static bool can_append(struct doctor *doctor, const struct doc *config)
{
    const struct host_files here = {&doctor->arena, ""};
    const char *content = host_read(&here, "%s", config->source);
    const char *first = host_find_line(&here, content, "^ *[^ #-]");

    return first && variable_name_length(first) && !doc_get(config, "locality") &&
           !host_find_line(&here, content, "^\\.\\.\\.");
}

/* Only someone who knows the board can tell the nodes, so the command fails until they are set. */
static void add_locality_fix(struct doctor *doctor, const struct strings *keys, const char *path)
{
    struct strbuf words = {0};

    for (int i = 0; i < keys->count; i++) {
        struct strbuf entry = {0};

        strbuf_add(&entry, "  ");
        strbuf_add_json(&entry, json_word(keys->item[i]));
        strbuf_add(&entry, ": ");
        strbuf_printf(&words, " %s\"${NODE%d:?}\"", doctor_quote(doctor, arena_take(&doctor->arena, &entry)),
                      i + 1);
    }
    add_fix(doctor, "printf '%%s\\n' '' locality:%s >>%s", arena_take(&doctor->arena, &words),
            doctor_quote(doctor, path));
    if (doctor->ledger->socket && host_has_systemd(&doctor->host))
        add_fix(doctor, "systemctl try-restart berthd.service");
}

void check_locality(struct doctor *doctor)
{
    const berth_machine *machine = doctor->machine;
    const struct doc *config = machine->config->document;
    struct strings keys = {0};
    struct strbuf names = {0};

    for (int i = 0; i < machine->device_count && machine->node_count > 1; i++) {
        if (!needs_entry(machine, i))
            continue;
        strings_add(&doctor->arena, &keys, device_key(&machine->devices[i]));
        strbuf_separate(&names, 0, ", ");
        strbuf_add(&names, machine->devices[i].name);
    }
    const char *list = arena_take(&doctor->arena, &names);
    if (!keys.count) {
        add_result(doctor, "locality", VERDICT_OK, "no device is of unknown locality");
        return;
    }
    add_result(doctor, "locality", VERDICT_WARNING,
               "the firmware gives no node for %s, so berth cannot keep a job near %s", list,
               keys.count > 1 ? "them" : "it");
    if (config && !can_append(doctor, config)) {
        add_advice(doctor, "Give each its node under the key locality in %s, as in {\"%s\": 0}.",
                   config->source, keys.item[0]);
        return;
    }
    add_advice(doctor, "First set NODE1%s, from the board's manual.",
               keys.count > 1 ? ", NODE2 and so on to their nodes in that order" : " to its node");
    if (!config)
        add_fix(doctor, "mkdir -p " DEFAULT_CONFIG_DIR);
    add_locality_fix(doctor, &keys, config ? config->source : DEFAULT_CONFIG_DIR "/config.yaml");
}
