#include "report/picture/svg.h"

#include "util/numbers.h"
#include "util/word.h"

/*
 * The picture brings its own background, so it reads on a page of either theme. Jobs keep their colours, and
 * dark letters, in both. There are no CSS variables, which librsvg lacks.
 */
static const char style[] =
    "<style>\n"
    "text{font-family:Helvetica,Arial,'Liberation Sans',sans-serif;font-size:12px;fill:#1f2328;"
    "unicode-bidi:isolate}\n"
    ".small{font-size:10px}.heading{font-size:16px}.bold{font-weight:bold}\n"
    ".middle{text-anchor:middle}.end{text-anchor:end}.faint{fill:#57606a}\n"
    ".paper{fill:#fff;stroke:#d0d7de}.host{fill:#fff;stroke:#57606a}\n"
    ".group{fill:none;stroke:#6e7781;stroke-dasharray:6 3}.socket{fill:#e8ebef;stroke:#8c959f}\n"
    ".node{fill:#fbf6ee;stroke:#a8977a}.cache{fill:#eef3f9;stroke:#a3b4c9}.device{fill:#e9f2e0;stroke:#"
    "8fa876}\n"
    ".free{fill:#fff}.edge{fill:none;stroke:#6e7781}.seam{fill:none;pointer-events:all;stroke:#6e7781;stroke-"
    "opacity:.35}\n"
    ".reserved{fill:url(#reserved)}.drained{fill:url(#drained)}.barred{fill:url(#barred)}\n"
    ".planned{fill:none;stroke:#1f2328;stroke-width:2}.shade{fill:#44607f}\n"
    ".link{fill:none;stroke:#1f2328;stroke-width:1.5;stroke-dasharray:5 3}.tip{fill:#1f2328}\n"
    ".remote{fill:none;stroke:#1f2328;stroke-width:1.5;stroke-dasharray:3 2}\n"
    ".fault{fill:none;stroke:#cf222e;stroke-width:2.5}.banner{fill:#ffebe9;stroke:#cf222e}\n"
    "@media (prefers-color-scheme:dark){\n"
    "text,.tip{fill:#e6edf3}.faint{fill:#a5afba}.paper{fill:#0d1117;stroke:#30363d}\n"
    ".host{fill:#0d1117;stroke:#a5afba}.socket{fill:#1c222b;stroke:#57606a}.node{fill:#2b2821;stroke:#857757}"
    "\n"
    ".cache{fill:#1f2a38;stroke:#4d6480}.device{fill:#222e1d;stroke:#5f7a4a}.free{fill:#0d1117}\n"
    ".edge,.seam,.group{stroke:#8b949e}.planned,.link,.remote{stroke:#fff}.shade{fill:#5f87b3}\n"
    ".fault{stroke:#ff7b72}.banner{fill:#3a1a1c;stroke:#ff7b72}}\n"
    ".c0{fill:#6cbdf0}.c1{fill:#f2b134}.c2{fill:#4fcba3}.c3{fill:#e79ac4}.c4{fill:#f0e442}.c5{fill:#b7a6f2}\n"
    ".c6{fill:#f59469}.c7{fill:#abd96a}.c8{fill:#d3b89c}.idle{fill-opacity:.35}.on-colour{fill:#111}\n"
    ".broken{fill:#cf222e}.warning{fill:#8a5a00}.repaired{fill:#1a7f37}.on-verdict{fill:#fff}\n"
    "</style>\n"
    "<defs>\n"
    "<pattern id='reserved' width='5' height='5' patternUnits='userSpaceOnUse' patternTransform='rotate(45)'>"
    "<path d='M0 0h5v5H0z' fill='#888' opacity='.2'/><path d='M1 0v5' stroke='#888' "
    "opacity='.6'/></pattern>\n"
    "<pattern id='drained' width='6' height='6' patternUnits='userSpaceOnUse' patternTransform='rotate(45)'>"
    "<path d='M1 0v6M0 1h6' stroke='#e5534b' opacity='.4'/></pattern>\n"
    "<pattern id='barred' width='4' height='4' patternUnits='userSpaceOnUse'>"
    "<circle cx='2' cy='2' r='.8' fill='#888' opacity='.6'/></pattern>\n"
    "</defs>\n";

static size_t character_length(const char *string)
{
    size_t length = 1;

    while (length < 4 && ((unsigned char)string[length] & 0xc0) == 0x80)
        length++;
    return length;
}

static void add_characters(struct strbuf *svg, const char *string, const char *end)
{
    while (string < end) {
        size_t length = character_length(string);
        char character[5] = "";
        char shown[sizeof "\\xNN" * 4];

        memcpy(character, string, length);
        string += length;
        word_escape(character, shown, sizeof shown);
        /* U+FFFE and U+FFFF are valid UTF-8, but end an XML document. */
        if (strcmp(shown, "\xef\xbf\xbe") == 0 || strcmp(shown, "\xef\xbf\xbf") == 0)
            strbuf_printf(svg, "\\xef\\xbf\\x%02x", (unsigned char)shown[2]);
        else
            strbuf_add_markup(svg, shown);
    }
}

void svg_add_text(struct strbuf *svg, const char *string)
{
    add_characters(svg, string, string + strlen(string));
}

void svg_open(struct strbuf *svg, int width, int height, const char *title)
{
    strbuf_printf(svg,
                  "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
                  "role='img' aria-label='",
                  width, height, width, height);
    svg_add_text(svg, title);
    strbuf_add(svg, "'>\n");
    strbuf_add(svg, style);
    svg_rect(svg, rect_grown((struct rect){0, 0, width, height}, -1), 6, "paper");
    /* So that lines of one pixel fall on whole pixels. */
    strbuf_add(svg, "<g transform='translate(.5 .5)'>\n");
}

void svg_close(struct strbuf *svg)
{
    strbuf_add(svg, "</g>\n</svg>\n");
}

void svg_rect(struct strbuf *svg, struct rect rect, int radius, const char *classes)
{
    strbuf_printf(svg, "<rect class='%s' x='%d' y='%d' width='%d' height='%d'", classes, rect.x, rect.y,
                  rect.width, rect.height);
    if (radius)
        strbuf_printf(svg, " rx='%d'", radius);
    strbuf_add(svg, "/>\n");
}

static void add_line(struct strbuf *svg, struct point at, const char *classes, const char *string,
                     const char *end)
{
    strbuf_printf(svg, "<text class='%s' x='%d' y='%d'>", classes, at.x, at.y);
    add_characters(svg, string, end);
    strbuf_add(svg, "</text>\n");
}

void svg_label(struct strbuf *svg, struct point at, const char *classes, const char *string)
{
    add_line(svg, at, classes, string, string + strlen(string));
}

void svg_label_within(struct strbuf *svg, struct rect rect, const char *classes, const char *string)
{
    struct point middle = rect_middle(rect);

    strbuf_printf(svg, "<text class='small middle %s' x='%d' y='%d'>", classes, middle.x, middle.y + 3);
    svg_add_text(svg, string);
    strbuf_add(svg, "</text>\n");
}

void svg_group_open(struct strbuf *svg, const char *tip)
{
    strbuf_add(svg, "<g><title>");
    svg_add_text(svg, tip);
    strbuf_add(svg, "</title>\n");
}

void svg_group_close(struct strbuf *svg)
{
    strbuf_add(svg, "</g>\n");
}

/* In hundredths of the font's size; about those of bold Helvetica. */
static int character_width(const char *character)
{
    size_t length = character_length(character);

    if (length > 1)
        return length == 2 ? 70 : 110;
    if (strchr(" !'(),-./:;I[]fijlrt|", *character))
        return 34;
    if (strchr("%@MWmw<>=+#&~", *character))
        return 94;
    return *character >= 'A' && *character <= 'Z' ? 76 : 60;
}

int svg_width(const char *string, enum font font)
{
    int64_t width = 0;

    for (; *string; string += character_length(string))
        width += character_width(string);
    return (int)divide_up(width * font, 100);
}

/* The end of what fits, which is at least one character. */
static const char *end_of_fit(const char *string, enum font font, int width)
{
    const char *end = string;

    for (int used = 0; *end; end += character_length(end)) {
        used += character_width(end) * (int)font;
        if (used > 100 * width && end > string)
            break;
    }
    return end;
}

const char *svg_shortened(struct arena *arena, const char *string, enum font font, int width)
{
    if (svg_width(string, font) <= width)
        return string;
    const char *end = end_of_fit(string, font, width - (int)font);
    const char *shortened = arena_printf(arena, "%.*s\xe2\x80\xa6", (int)(end - string), string);
    return shortened ? shortened : "";
}

void svg_paragraph(struct strbuf *svg, struct rect *area, const char *classes, const char *string)
{
    while (*string) {
        const char *end = end_of_fit(string, strstr(classes, "bold") ? FONT_BOLD : FONT_PLAIN, area->width);
        const char *blank = *end ? memrchr(string, ' ', (size_t)(end - string) + 1) : NULL;

        if (blank && blank > string)
            end = blank;
        add_line(svg, (struct point){area->x, area->y + area->height + FONT_PLAIN}, classes, string, end);
        area->height += LINE_HEIGHT;
        string = end + strspn(end, " ");
    }
}
