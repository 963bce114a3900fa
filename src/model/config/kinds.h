/* The kinds of hardware that machines have and requests name. Each list of names ends in NULL. */
#pragma once

enum core_kind { CORE_PERFORMANCE, CORE_EFFICIENCY };
extern const char *const core_kind_names[];

enum memory_kind { MEMORY_DRAM, MEMORY_HBM, MEMORY_CXL, MEMORY_GPU, MEMORY_NVM, MEMORY_OTHER };
extern const char *const memory_kind_names[];

/* A site's and a machine's own kinds of device are numbered after these. */
enum { KIND_NIC, KIND_VF, KIND_GPU, KIND_NVME, KIND_ACCEL, BUILT_IN_KINDS };
extern const char *const device_kind_names[];
