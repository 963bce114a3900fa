/* A request as JSON, for another process to read under its own site's settings. */
#pragma once

#include "model/request/request.h"

/* Tells berth's own keys from a manifest. The document has to live in the request's arena. */
berth_status request_take_document(berth_request *request, const struct doc *document, berth_error *error);

/* NULL on failure. */
json_t *request_to_json(const berth_request *request);

/* Fills an empty request from that form. */
berth_status request_from_json(const json_t *json, berth_request *request, berth_error *error);
