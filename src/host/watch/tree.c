/* Follows the kernel's lists of children, so that the cost grows with the job and not with the host. */
#include "host/watch/tree.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "host/track/mark.h"
#include "util/file.h"
#include "util/numbers.h"
#include "util/range.h"

static void add_process(struct process_tree *tree, int64_t pid, int task)
{
    struct tree_process found = {.task = task};

    if (!process_read_usage(pid, &found.id, &found.usage) ||
        (strcmp(found.usage.name, KEEPER_NAME) == 0 && process_is_independent(pid)))
        return;
    struct tree_process *grown = arena_grow(&tree->arena, tree->item, tree->count, sizeof *grown);
    if (!grown)
        return;
    tree->item = grown;
    tree->item[tree->count++] = found;
}

static bool read_children(int64_t pid, int64_t thread, struct strbuf *list)
{
    enum { MAX_LIST = 32 << 20 };
    char path[96];

    snprintf(path, sizeof path, "/proc/%" PRId64 "/task/%" PRId64 "/children", pid, thread);
    CLEANUP(closep) int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    return descriptor >= 0 && file_drain(descriptor, list, MAX_LIST);
}

static void add_children_of_thread(struct process_tree *tree, int64_t pid, int64_t thread, int task)
{
    CLEANUP(strbuf_free) struct strbuf list = {0};
    int64_t child;

    if (!read_children(pid, thread, &list))
        return;
    for (const char *cursor = strbuf_string(&list); number_scan(&cursor, &child); cursor += *cursor == ' ')
        add_process(tree, child, task);
}

static void add_children(struct process_tree *tree, struct tree_process parent)
{
    if (parent.usage.threads == 1) {
        add_children_of_thread(tree, parent.id.pid, parent.id.pid, parent.task);
        return;
    }
    struct dir threads = process_threads(parent.id.pid);
    for (int64_t thread; dir_next_id(&threads, &thread);)
        add_children_of_thread(tree, parent.id.pid, thread, parent.task);
}

/* Only those whose parents lack the mark, since the rest are found as descendants. */
static void add_marked(struct process_tree *tree, const struct grant *grant)
{
    int64_t mark = mark_of_token(grant->token);
    struct process process;
    int64_t pid;

    for (struct dir folder = dir_open("/proc"); dir_next_id(&folder, &pid);)
        if (mark_is_known(pid, mark) && process_read(pid, &process) && process.parent != getpid() &&
            !mark_is_known(process.parent, mark) && process_may_be_of(pid, grant->uid))
            add_process(tree, pid, NONE);
}

static int by_pid(const void *left, const void *right)
{
    return compare(((const struct tree_process *)left)->id.pid, ((const struct tree_process *)right)->id.pid);
}

/* A process that changes parents during the walk may be found twice, and its memory must count once. */
static void sort_and_merge(struct process_tree *tree)
{
    int kept = 0;

    if (tree->count)
        qsort(tree->item, (size_t)tree->count, sizeof *tree->item, by_pid);
    for (int i = 0; i < tree->count; i++)
        if (!kept || tree->item[kept - 1].id.pid != tree->item[i].id.pid)
            tree->item[kept++] = tree->item[i];
    tree->count = kept;
}

void process_tree_read(struct process_tree *tree, struct tree_roots roots)
{
    size_t task = 0;

    add_children_of_thread(tree, getpid(), getpid(), NONE);
    /* The kernel lists children by age, so the tasks come first and in order. */
    for (int i = 0; i < tree->count; i++) {
        while (task < roots.task_count && roots.tasks[task] != tree->item[i].id.pid)
            task++;
        tree->item[i].task = task < roots.task_count ? (int)task : NONE;
    }
    if (roots.marked_by)
        add_marked(tree, roots.marked_by);
    for (int i = 0; i < tree->count; i++)
        add_children(tree, tree->item[i]);
    sort_and_merge(tree);
}

const struct tree_process *process_tree_find(const struct process_tree *tree, int64_t pid)
{
    const struct tree_process key = {.id.pid = pid};

    return tree->count ? bsearch(&key, tree->item, (size_t)tree->count, sizeof key, by_pid) : NULL;
}

void process_tree_signal(const struct process_tree *tree, int signal)
{
    for (int i = 0; i < tree->count; i++)
        kill((pid_t)tree->item[i].id.pid, signal);
}

bool children_are_independent(void)
{
    CLEANUP(strbuf_free) struct strbuf list = {0};
    bool independent = read_children(getpid(), getpid(), &list);
    int64_t child;

    for (const char *cursor = strbuf_string(&list); independent && number_scan(&cursor, &child);
         cursor += *cursor == ' ')
        independent = process_is_independent(child);
    return independent;
}
