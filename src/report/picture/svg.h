/* Shapes and words in SVG. Every string passes through here, and so stays text. */
#pragma once

#include "util/arena.h"
#include "util/strbuf.h"

struct point {
    int x, y;
};

struct rect {
    int x, y, width, height;
};

static inline struct rect rect_grown(struct rect rect, int by)
{
    return (struct rect){rect.x - by, rect.y - by, rect.width + 2 * by, rect.height + 2 * by};
}

static inline struct point rect_middle(struct rect rect)
{
    return (struct point){rect.x + rect.width / 2, rect.y + rect.height / 2};
}

/* In pixels, as the style sheet has them. Bold type is plain in height, but as wide as this. */
enum font { FONT_SMALL = 10, FONT_PLAIN = 12, FONT_BOLD = 14, FONT_HEADING = 16 };

enum { LINE_HEIGHT = 17, COLOURS = 9 };

/* Starts the document, with its style sheet and patterns. */
void svg_open(struct strbuf *svg, int width, int height, const char *title);
void svg_close(struct strbuf *svg);

void svg_rect(struct strbuf *svg, struct rect rect, int radius, const char *classes);

/* `at` is on the baseline. */
void svg_label(struct strbuf *svg, struct point at, const char *classes, const char *string);

/* Small letters, in the middle of `rect`. */
void svg_label_within(struct strbuf *svg, struct rect rect, const char *classes, const char *string);

/* Wraps at `area->width` below what the area holds, and adds to its height. */
void svg_paragraph(struct strbuf *svg, struct rect *area, const char *classes, const char *string);

/* A group whose `tip` shows under the pointer. */
void svg_group_open(struct strbuf *svg, const char *tip);
void svg_group_close(struct strbuf *svg);

/* No font is at hand, so this estimates, and errs on the wide side. */
int svg_width(const char *string, enum font font);

/* `string`, or as much of it as fits before an ellipsis. "" on failure. */
const char *svg_shortened(struct arena *arena, const char *string, enum font font, int width);

/* For HTML too. Spells out what XML has no room for, and what a terminal would act on. */
void svg_add_text(struct strbuf *svg, const char *string);
