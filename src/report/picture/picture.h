/*
 * A machine and its grants, as SVG or HTML. A picture is made in four steps:
 *
 *   scene.c     collects what to show
 *   frame_*.c   turn each host into a tree of boxes
 *   box.c       gives each box its size and position
 *   document.c  writes the file, with paint*.c, links.c, captions.c and distances.c for its parts
 */
#pragma once

#include "ledger/ledger.h"

static inline bool format_is_picture(berth_format format)
{
    return format == BERTH_FORMAT_SVG || format == BERTH_FORMAT_HTML;
}

/* As berth_ledger_draw(). `findings` are an audit's, in the form of its JSON; they and `plan` may be NULL. */
berth_status picture_draw(berth_ledger *ledger, const berth_answer *plan, const struct findings *findings,
                          berth_format format, char **text, berth_error *error);
