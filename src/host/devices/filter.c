/* cgroup v2 has no files for devices: the kernel asks a BPF program at each open. */
#include "host/devices/filter.h"

#include <fcntl.h>
#include <linux/bpf.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "host/devices/files.h"

enum verdict { DENY, ALLOW };

/* Registers. The kernel fixes the first two. */
enum { RESULT = BPF_REG_0, REQUEST = BPF_REG_1, NUMBER = BPF_REG_2, SCRATCH = BPF_REG_3 };

struct program {
    struct arena *arena;
    struct bpf_insn *code;
    int length;
};

static void emit(struct program *program, int operation, int target, int source, int offset, int constant)
{
    struct bpf_insn *code = arena_grow(program->arena, program->code, program->length, sizeof *code);

    if (!code)
        return;
    program->code = code;
    code[program->length++] = (struct bpf_insn){.code = (uint8_t)operation,
                                                .dst_reg = (uint8_t)target & 0xfU,
                                                .src_reg = (uint8_t)source & 0xfU,
                                                .off = (int16_t)offset,
                                                .imm = constant};
}

static void emit_load(struct program *program, int target, size_t field)
{
    emit(program, BPF_LDX | BPF_MEM | BPF_W, target, REQUEST, (int)field, 0);
}

static void emit_constant(struct program *program, int operation, int target, int constant)
{
    emit(program, BPF_ALU64 | operation, target, 0, 0, constant);
}

static void emit_register(struct program *program, int operation, int target, int source)
{
    emit(program, BPF_ALU64 | BPF_X | operation, target, source, 0, 0);
}

static void emit_verdict(struct program *program, enum verdict verdict)
{
    emit_constant(program, BPF_MOV, RESULT, (int)verdict);
    emit(program, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

/* Goes on if SCRATCH passes the test against `constant`. */
static void emit_verdict_unless(struct program *program, enum verdict verdict, int test, int constant)
{
    enum { VERDICT_LENGTH = 2 };

    emit(program, BPF_JMP | test, SCRATCH, 0, VERDICT_LENGTH, constant);
    emit_verdict(program, verdict);
}

/* The comparison is unsigned, so a number below the range counts as far above it. */
static void emit_rule(struct program *program, enum verdict verdict, int major, int first_minor, int minors)
{
    emit_register(program, BPF_MOV, SCRATCH, NUMBER);
    emit_constant(program, BPF_SUB, SCRATCH, major << MINOR_BITS | first_minor);
    emit_verdict_unless(program, verdict, BPF_JGE, minors);
}

static void compile(struct program *program, const struct device_files *granted,
                    const struct device_ranges *guarded)
{
    /* The access is in the upper half, and the type in the lower. mknod gives no access, and stays allowed.
     */
    emit_load(program, SCRATCH, offsetof(struct bpf_cgroup_dev_ctx, access_type));
    emit_verdict_unless(program, ALLOW, BPF_JSET, (BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE) << 16);
    emit_verdict_unless(program, ALLOW, BPF_JSET, BPF_DEVCG_DEV_CHAR);

    emit_load(program, NUMBER, offsetof(struct bpf_cgroup_dev_ctx, major));
    emit_constant(program, BPF_LSH, NUMBER, MINOR_BITS);
    emit_load(program, SCRATCH, offsetof(struct bpf_cgroup_dev_ctx, minor));
    emit_register(program, BPF_OR, NUMBER, SCRATCH);

    for (int i = 0; i < granted->count; i++)
        emit_rule(program, ALLOW, (int)major(granted->item[i].number), (int)minor(granted->item[i].number),
                  1);
    for (int i = 0; i < guarded->count; i++)
        emit_rule(program, DENY, guarded->item[i].major, 0, guarded->item[i].minors);
    emit_verdict(program, ALLOW);
}

/* The kernel refuses a call unless all bytes that it does not use are zero, which no initializer promises. */
static void clear(union bpf_attr *call)
{
    memset(call, 0, sizeof *call);
}

static int bpf(enum bpf_cmd command, union bpf_attr *call)
{
    return (int)syscall(SYS_bpf, command, call, sizeof *call);
}

/* A descriptor, or -1 with errno. */
static int load(const struct program *program)
{
    union bpf_attr call;

    clear(&call);
    call.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    call.insns = (uintptr_t)program->code;
    call.insn_cnt = (uint32_t)program->length;
    call.license = (uintptr_t) "Apache-2.0";
    snprintf(call.prog_name, sizeof call.prog_name, "berth_devices");
    return bpf(BPF_PROG_LOAD, &call);
}

/* A container inside the job may add a filter of its own, and then has to pass both. */
static bool attach(int folder, int filter)
{
    union bpf_attr call;

    clear(&call);
    call.target_fd = (uint32_t)folder;
    call.attach_bpf_fd = (uint32_t)filter;
    call.attach_type = BPF_CGROUP_DEVICE;
    call.attach_flags = BPF_F_ALLOW_MULTI;
    return bpf(BPF_PROG_ATTACH, &call) == 0;
}

static bool is_attached(int folder, int filter)
{
    struct bpf_prog_info loaded = {0};
    uint32_t attached = 0;
    union bpf_attr call;

    clear(&call);
    call.info.bpf_fd = (uint32_t)filter;
    call.info.info = (uintptr_t)&loaded;
    call.info.info_len = offsetof(struct bpf_prog_info, tag); /* as far as the id */
    if (bpf(BPF_OBJ_GET_INFO_BY_FD, &call) != 0)
        return false;
    clear(&call);
    call.query.target_fd = (uint32_t)folder;
    call.query.attach_type = BPF_CGROUP_DEVICE;
    call.query.prog_ids = (uintptr_t)&attached;
    call.query.prog_cnt = 1;
    return bpf(BPF_PROG_QUERY, &call) == 0 && call.query.prog_cnt == 1 && attached == loaded.id;
}

static berth_status install(const char *cgroup, const struct program *program, berth_error *error)
{
    CLEANUP(closep) int filter = load(program);

    if (filter < 0)
        return fail_errno(error, BERTH_FAILED, "cannot load a device filter for %s", cgroup);
    CLEANUP(closep) int folder = open(cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || !attach(folder, filter))
        return fail_errno(error, BERTH_FAILED, "cannot attach a device filter to %s", cgroup);
    if (!is_attached(folder, filter))
        return fail(error, BERTH_FAILED, "the device filter of %s did not take", cgroup);
    return BERTH_OK;
}

berth_status device_filter_attach(const char *cgroup, const struct task_alloc *alloc, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct program program = {.arena = &arena};
    struct device_files granted = {0};
    struct device_ranges guarded;

    TRY(device_files_ranges("/proc", &guarded, error));
    device_files_find("/sys", "/proc", alloc, &arena, &granted);
    compile(&program, &granted, &guarded);
    return arena.failed ? fail_memory(error) : install(cgroup, &program, error);
}
