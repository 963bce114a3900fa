/* What a container runtime sends: frames of the mux, ttrpc messages in those, and NRI's calls in those. */
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz.h"
#include "programs/kube/nri/service.h"

/* The hooks are promised that no string is NULL. */
static void look_at(const struct nri_pod *pod, const struct nri_container *container)
{
    if (pod)
        expect(pod->id && pod->uid && pod->name && pod->space && pod->cgroup_parent &&
                   json_is_object(pod->annotations),
               "a whole pod");
    if (container)
        expect(container->id && container->pod_id && container->name && container->cgroups_path &&
                   container->cpus && container->mems && container->huge_count < MAX_POOLS,
               "a whole container");
}

static berth_status synchronize(void *called, const struct nri_listing *listing, struct nri_reply *reply,
                                berth_error *error)
{
    (void)reply, (void)error;
    *(bool *)called = true;
    for (int i = 0; i < listing->pod_count; i++)
        look_at(&listing->pods[i], NULL);
    for (int i = 0; i < listing->container_count; i++)
        look_at(NULL, &listing->containers[i]);
    return BERTH_OK;
}

static berth_status change(void *called, const struct nri_pod *pod, const struct nri_container *container,
                           struct nri_reply *reply, berth_error *error)
{
    *(bool *)called = true;
    look_at(pod, container);
    if (container->stopped)
        return fail(error, BERTH_NEVER, "%s has stopped", container->name);
    reply->adjustment = (struct nri_change){
        .container_id = container->id, .cpus = container->cpus, .mems = container->mems, .unthrottled = true};
    reply->updates = &reply->adjustment;
    reply->update_count = 1;
    strings_add(&reply->arena, &reply->environment, "BERTH_CPUS=0");
    return BERTH_OK;
}

static void notify(void *called, enum nri_event event, const struct nri_pod *pod,
                   const struct nri_container *container)
{
    (void)event;
    *(bool *)called = true;
    look_at(pod, container);
}

static void serve(struct service *service, struct mux *mux, enum mux_channel channel, int runtime)
{
    for (bool goes_on = true; goes_on;) {
        struct ttrpc_message message;
        struct arena arena = {0};
        berth_error error;
        char reply[4096];
        berth_status status = ttrpc_take(mux, channel, &arena, &message, &error);

        if (status == BERTH_OK && message.request)
            status = service_answer(service, mux, &message, &error);
        expect(status != BERTH_NO_MEMORY, error.message);
        goes_on = status == BERTH_OK && (message.request || message.response);
        while (read(runtime, reply, sizeof reply) > 0)
            continue;
        arena_free(&arena);
    }
}

/* The input comes in two parts, so that frames are met before they are whole. */
bool fuzz_nri(char *input, size_t length)
{
    const size_t cuts[] = {0, length / 2, length};
    bool called = false;
    const struct nri_plugin plugin = {"berth", "10", true, {synchronize, change, change, change, notify}};
    struct service service = {.plugin = &plugin, .context = &called};
    int ends[2];

    expect(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0, "a pair of sockets");
    struct mux mux = {.socket = ends[0]};
    for (size_t i = 1; i < LENGTH(cuts); i++) {
        bool received;

        if (write(ends[1], input + cuts[i - 1], cuts[i] - cuts[i - 1]) < 0 ||
            mux_receive(&mux, &received, NULL) != BERTH_OK)
            break;
        serve(&service, &mux, MUX_RUNTIME, ends[1]);
        serve(&service, &mux, MUX_PLUGIN, ends[1]);
    }
    service_hang_up(&service);
    mux_close(&mux);
    close(ends[1]);
    return called;
}
