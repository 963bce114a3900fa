/*
 * The checkpoint of the kubelet's device manager. Its format is no API, so it serves only where PodResources
 * does not: for plain init containers, for two pods of one name, while the kubelet does not answer, and to
 * tell what a kubelet would believe if it started now.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* A zeroed one is empty. */
struct checkpoint {
    json_t *given;  /* by pod UID, container and resource, the set of its devices' ids */
    json_t *pools;  /* by resource, the set of its healthy devices */
    uint64_t stamp; /* of the file that was last read */
};

/* A number that changes whenever the kubelet's devices do. 0 if there is no file. */
uint64_t checkpoint_stamp(const char *kubelet_dir);

/* Reads the file if it has changed. One that cannot be read is logged, and changes nothing. */
void checkpoint_refresh(struct checkpoint *checkpoint, const char *kubelet_dir);
void checkpoint_free(struct checkpoint *checkpoint);
