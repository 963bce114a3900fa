/*
 * While any interrupt is displaced, a file records each one's original affinity and what berth left it at.
 * Before the kernel is written it also records what berth is about to set, so that the next call knows either
 * value as berth's own, wherever this one was killed.
 */
#pragma once

#include "host/irq/files.h"
#include "util/doc/json.h"

#define RECORDS_FOLDER "/run/berth"

/* False, with errno, on failure. */
bool records_make_folder(void);

bool interrupt_records_exist(void);

/* A record for each interrupt's name, or NULL if there are none. The caller frees them. */
berth_status interrupt_records_load(json_t **records, berth_error *error);

/* False if someone else has set the affinity since berth did. */
bool interrupt_record_recall(const json_t *record, const struct idset *current, struct idset *original);

/* Removes the file once no interrupt is displaced. */
berth_status interrupt_records_save(const struct interrupts *all, berth_error *error);
