/* Tells a request's formats apart by their content, and hands each to its reader. */
#include <string.h>

#include "compat/batch/reader.h"
#include "compat/transfer.h"
#include "util/file.h"

static void add_list(struct strbuf *text, const struct strings *list)
{
    for (int i = 0; i < list->count; i++) {
        strbuf_separate(text, 0, ", ");
        strbuf_add(text, list->item[i]);
    }
}

static void sum_up_warnings(const struct batch_reader *reader)
{
    struct batch *batch = reader->batch;
    struct strings all = {0};
    CLEANUP(strbuf_free) struct strbuf list = {0};

    add_list(&list, &batch->ignored);
    add_list(&list, &batch->unrunnable);
    if (list.length)
        strings_add(reader->arena, &all,
                    arena_shown(reader->arena,
                                arena_printf(reader->arena, "no effect on the placement: %s", list.data)));
    for (int i = 0; i < batch->warnings.count; i++)
        strings_add(reader->arena, &all, arena_shown(reader->arena, batch->warnings.item[i]));
    reader->arena->failed |= list.failed;
    batch->warnings = all;
}

/*
 * A script for both systems is read as the command line's, or else as PBS. The command line comes
 * last, and so wins.
 */
static berth_status read_directives(struct batch_reader *reader, const char *content,
                                    const char *const *options)
{
    struct batch *batch = reader->batch;
    struct directives found = {0};

    if (content)
        TRY(directives_read(reader, content, &found));
    if (batch->dialect == BERTH_DIALECT_NONE)
        batch->dialect = found.pbs.count      ? BERTH_DIALECT_PBS
                         : found.sbatch.count ? BERTH_DIALECT_SLURM
                                              : BERTH_DIALECT_NONE;
    bool slurm = batch->dialect == BERTH_DIALECT_SLURM;
    struct words *own = slurm ? &found.sbatch : &found.pbs;
    const struct words *other = slurm ? &found.pbs : &found.sbatch;
    const struct setting foreign = {"", slurm ? "#PBS" : "#SBATCH", NULL,
                                    other->count ? other->item->line : 0};
    if (other->count && !own->count)
        return reader_fail(reader, &foreign, "the command line is in the terms of %s; use one system's",
                           slurm ? "Slurm" : "PBS");
    if (other->count)
        reader_warn(reader, slurm ? "the script has #PBS lines too, which are passed over"
                                  : "the script has #SBATCH lines too, which are passed over");
    for (; options && *options; options++) {
        TRY(directives_measure(reader, *options, strlen(*options), &found));
        words_add(reader->arena, own, *options, 0);
    }
    TRY(directives_apply(reader, &found.berth));
    if (reader->arena->failed)
        return fail_memory(reader->error);
    /* A script for neither system does not get their defaults. */
    if (batch->dialect == BERTH_DIALECT_NONE)
        return BERTH_OK;
    batch->options = *own;
    batch->has_pbs_lines = slurm && other->count;
    if (!slurm)
        return read_qsub(reader, own);
    /* A job that is only submitted is for Slurm to judge. Any other meets the fault when it is compiled. */
    berth_status status = read_sbatch(reader, own);
    return status == BERTH_INVALID ? BERTH_OK : status;
}

/* `content` is NULL if there are only options. */
static berth_status read_batch(struct batch_reader *reader, const struct strbuf *content,
                               const char *const *options)
{
    berth_request *request = reader->request;
    struct batch *batch = reader->batch;

    if (content && file_is_xml(content)) {
        if (options && *options)
            return fail(reader->error, BERTH_INVALID,
                        "%s: a JSDL document takes berth's own flags, but not a batch system's", *options);
        batch->dialect = BERTH_DIALECT_JSDL;
        TRY(read_jsdl(reader, content));
    } else {
        char *script = arena_string(reader->arena, content ? content->data : NULL);

        if (script)
            script_unindent(script);
        batch->script = script;
        TRY(read_directives(reader, batch->script, options));
    }
    sum_up_warnings(reader);
    if (!reader->document || reader->arena->failed)
        return fail_memory(reader->error);
    request->batch = batch;
    request->pod = NULL;
    request->resolve =
        batch->dialect == BERTH_DIALECT_PBS || batch->dialect == BERTH_DIALECT_SLURM ? batch_resolve : NULL;
    return doc_from_json(reader->arena, reader_source(reader), 0, reader->document, &request->document,
                         reader->error);
}

static berth_status translate(berth_request *request, berth_dialect dialect, const char *const *options,
                              const char *path, const struct strbuf *content, berth_error *error)
{
    CLEANUP(reader_free)
    struct batch_reader reader = {.request = request,
                                  .arena = &request->arena,
                                  .batch = arena_new(&request->arena, struct batch),
                                  .document = json_object(),
                                  .error = error};

    if (!reader.batch)
        return fail_memory(error);
    *reader.batch = (struct batch){.dialect = dialect, .path = arena_string(&request->arena, path)};
    berth_status status = request->arena.failed ? BERTH_NO_MEMORY : read_batch(&reader, content, options);
    /* A lack of memory can look like a fault in the input, so it is reported first. */
    return request->arena.failed ? fail_memory(error) : status;
}

berth_status berth_request_translate(berth_request *request, berth_dialect dialect,
                                     const char *const *options, const char *path, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf content = {0};
    const struct doc *document;

    if (!path)
        return translate(request, dialect, options, NULL, NULL, error);
    TRY(file_read_document(path, &content, error));
    if (file_is_xml(&content))
        return translate(request, dialect, options, path, &content, error);
    /* To qsub and sbatch any text is a script. */
    if (dialect != BERTH_DIALECT_NONE ||
        is_script(file_is_utf16(&content) ? file_head(&content).text : content.data)) {
        TRY(file_require_text(path, &content, error));
        return translate(request, dialect, options, path, &content, error);
    }
    TRY(doc_parse_all(&request->arena, file_label(path), &content, &document, error));
    return request_take_document(request, document, error);
}

berth_status berth_request_read(berth_request *request, const char *path, berth_error *error)
{
    return berth_request_translate(request, BERTH_DIALECT_NONE, NULL, path, error);
}

const char *berth_request_warning(const berth_request *request, size_t index)
{
    return request->batch && index < (size_t)request->batch->warnings.count
               ? request->batch->warnings.item[index]
               : NULL;
}
