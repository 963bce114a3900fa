/* Follows the kernel's lists of children, so that the cost grows with the job and not with the host. */
#include "host/watch/tree.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "util/file.h"
#include "util/numbers.h"
#include "util/range.h"

static void add_process(struct process_tree *tree, int64_t pid, int task)
{
    struct tree_process found = {.task = task};

    if (!process_read_usage(pid, &found.id, &found.usage) || strcmp(found.usage.name, KEEPER_NAME) == 0)
        return;
    struct tree_process *grown = arena_grow(&tree->arena, tree->item, tree->count, sizeof *grown);
    if (!grown)
        return;
    tree->item = grown;
    tree->item[tree->count++] = found;
}

static void add_children_of_thread(struct process_tree *tree, int64_t pid, int64_t thread, int task)
{
    enum { MAX_SIZE = 32 << 20 };
    CLEANUP(strbuf_free) struct strbuf list = {0};
    char path[96];
    int64_t child;

    snprintf(path, sizeof path, "/proc/%" PRId64 "/task/%" PRId64 "/children", pid, thread);
    CLEANUP(closep) int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 || !file_drain(descriptor, &list, MAX_SIZE))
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

void process_tree_read(struct process_tree *tree, const pid_t *tasks, size_t task_count)
{
    size_t task = 0;

    add_children_of_thread(tree, getpid(), getpid(), NONE);
    /* The kernel lists children by age, so the tasks come first and in order. */
    for (int i = 0; i < tree->count; i++) {
        while (task < task_count && tasks[task] != tree->item[i].id.pid)
            task++;
        tree->item[i].task = task < task_count ? (int)task : NONE;
    }
    for (int i = 0; i < tree->count; i++)
        add_children(tree, tree->item[i]);
}
