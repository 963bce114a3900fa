/* The files that berth-kube reads. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fuzz.h"
#include "programs/kube/agent/hardware.h"
#include "programs/kube/client/credentials.h"
#include "programs/kube/publication.h"

bool fuzz_kubeconfig(char *input, size_t length)
{
    struct credentials credentials = {0};
    berth_error error;

    (void)input, (void)length;
    bool read = taken(credentials_read("kube/" INPUT_FILE, &credentials, &error), &error);
    expect(!read || strncmp(credentials.server, "http", strlen("http")) == 0, credentials.server);
    credentials_free(&credentials);
    return read;
}

static void write_checkpoint(const char *bytes, size_t length)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/device-plugins", sandbox_scratch());
    mkdir(path, 0700);
    snprintf(path, sizeof path, "%s/device-plugins/kubelet_internal_checkpoint", sandbox_scratch());
    int file = creat(path, 0600);
    expect(write(file, bytes, length) == (ssize_t)length && close(file) == 0, path);
}

/* The kubelet's record of its devices, from which a pod then gets its own. */
bool fuzz_checkpoint(char *input, size_t length)
{
    static const char manifest[] =
        "{apiVersion: v1, kind: Pod, metadata: {name: p, uid: u}, spec: {containers: "
        "[{name: c, resources: {limits: {example.com/vf: 1, cpu: 1, memory: 1Gi}}}]}}";
    const struct options options = {.kubelet_dir = sandbox_scratch(),
                                    .state = sandbox_scratch(),
                                    .config = "config",
                                    .machine = "machine"};
    struct hardware hardware = {0};
    struct arena arena = {0};
    const char *files = arena_printf(&arena, "\n%%%% config\n{}\n%%%% machine\n%s", fixture_description);
    berth_machine *earlier;
    const struct doc *doc;
    berth_error error;
    struct pod *pod;

    write_checkpoint(input, length);
    sandbox_offer(files, strlen(files));
    expect_ok(hardware_refresh(&hardware, &options, &earlier, &error), &error);
    expect_ok(doc_parse(&arena, "the pod", manifest, &doc, &error), &error);
    expect_ok(pod_read(&arena, doc, &pod, &error), &error);
    kubelet_devices_apply_to_pod(&hardware.devices, pod, &arena);
    CLEANUP(berth_snapshot_freep) berth_snapshot *idle = snapshot_new(hardware.machine);
    expect(idle, "out of memory");
    json_t *published = publication_make(hardware.machine, publication_state(idle, (struct agent_health){0}));
    expect(published, "the host can still be published");
    json_decref(published);
    check_described_machine(hardware.machine);
    bool read = json_object_size(hardware.devices.pools) > 0;
    hardware_free(&hardware);
    arena_free(&arena);
    return read;
}
