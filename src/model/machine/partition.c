#include "model/machine/partition.h"

#include "util/numbers.h"

const char *const partition_state_names[] = {"up", "down", "drain", "inactive", NULL};
const char *const allocation_unit_names[] = {"cores", "cpus", "sockets", "hosts", NULL};

static berth_status read_memory(const struct doc *doc, struct partition_settings *partition,
                                berth_error *error)
{
    const struct doc *per_host = doc_get(doc, "mem-per-host");

    if (per_host && doc_get(doc, "mem-per-cpu"))
        return doc_fail(per_host, error, "mem-per-cpu is given too; expected one of them");
    partition->whole_memory = per_host && per_host->text && word_is(per_host->text, "all");
    TRY(field_size(partition->whole_memory ? NULL : per_host, &partition->mem_per_host, error));
    TRY(field_size(doc_get(doc, "mem-per-cpu"), &partition->mem_per_cpu, error));
    return field_size(doc_get(doc, "max-mem-per-cpu"), &partition->max_mem_per_cpu, error);
}

static berth_status read_partition(const struct doc *doc, struct partition_settings *partition,
                                   bool *is_default, berth_error *error)
{
    static const char *const keys[] = {"default",     "state",        "allocates",       "one-task-per-core",
                                       "mem-per-cpu", "mem-per-host", "max-mem-per-cpu", NULL};
    int state = PARTITION_IS_UP;
    int unit = ALLOCATES_CORES;

    TRY(field_map(doc, keys, error));
    TRY(field_bool(doc_get(doc, "default"), is_default, error));
    TRY(field_choice(doc_get(doc, "state"), partition_state_names, &state, error));
    TRY(field_choice(doc_get(doc, "allocates"), allocation_unit_names, &unit, error));
    TRY(field_bool(doc_get(doc, "one-task-per-core"), &partition->one_task_per_core, error));
    partition->state = (enum partition_state)state;
    partition->unit = (enum allocation_unit)unit;
    return read_memory(doc, partition, error);
}

berth_status partitions_read(struct arena *arena, const struct doc *doc, struct partition_table *partitions,
                             berth_error *error)
{
    if (!doc)
        return BERTH_OK;
    TRY(field_map(doc, NULL, error));
    partitions->item = arena_array(arena, struct partition_settings, doc->count);
    doc_foreach (entry, doc) {
        const char *name = arena_string(arena, entry->key);
        int *index = name ? lookup_add(arena, &partitions->indexes, name) : NULL;
        bool is_default = false;

        if (!index || arena->failed)
            return fail_memory(error);
        *index = partitions->count++;
        partitions->item[*index].name = name;
        TRY(read_partition(entry, &partitions->item[*index], &is_default, error));
        if (is_default && partitions->default_name)
            return doc_fail(entry, error, "%s is the default already", partitions->default_name);
        if (is_default)
            partitions->default_name = name;
    }
    return BERTH_OK;
}

const struct partition_settings *partitions_find(const struct partition_table *partitions, const char *name)
{
    static const struct partition_settings usual;
    int index = name ? lookup_find(&partitions->indexes, name) : NONE;

    return index == NONE ? &usual : &partitions->item[index];
}
