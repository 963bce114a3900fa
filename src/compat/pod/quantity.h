/*
 * Reads Kubernetes quantities: 500m, 1.5, 128Mi, 1G, 12e6. Unlike in berth's own sizes, G is a power of ten,
 * and case matters.
 */
#pragma once

#include "util/doc/doc.h"

/* In thousandths or in whole units, rounded up as Kubernetes does. A NULL `doc` keeps the default. */
berth_status field_milliquantity(const struct doc *doc, int64_t *thousandths, berth_error *error);
berth_status field_quantity(const struct doc *doc, int64_t *units, berth_error *error);
