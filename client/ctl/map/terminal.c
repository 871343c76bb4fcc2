/* The map as text. With colour, a cell is a bar as tall as it is full. Without, it is a letter. */
#include <ctype.h>

#include "client/ctl/labels.h"
#include "client/ctl/map/picture.h"

#define COLUMNS 64
#define LEGEND_COLUMNS 2
#define PLAIN "\033[0m"

const struct grid_shape terminal_shapes[PANELS] = {
    [PANEL_ARENA] = {COLUMNS, 16, PAGE_BYTES},
    [PANEL_REGIONS] = {COLUMNS, 16, REGION_BYTES / COLUMNS},
};

struct pen {
    FILE *stream;
    bool colour;
    unsigned legend_entries;
};

static void draw_cell(const struct pen *pen, struct look look)
{
    /* The tallest stops short of the top, which keeps rows apart. */
    static const char *const bars[LOOK_LEVELS] = {"▁", "▂", "▃", "▄", "▅", "▆", "▆", "▇"};
    const struct use_style *style = style_of(look.use);
    if (look.level == 0 && pen->colour)
        fputs(look.committed ? "\033[38;5;245m░" PLAIN : "\033[38;5;242m·" PLAIN, pen->stream);
    else if (look.level == 0)
        fputc(look.committed ? '-' : '.', pen->stream);
    else if (pen->colour)
        fprintf(pen->stream, "\033[38;5;%dm%s" PLAIN, style->terminal_colour, bars[look.level - 1]);
    else
        fputc(look.level > LOOK_LEVELS / 2 ? style->letter : tolower(style->letter), pen->stream);
}

static void draw_heading(const struct pen *pen, const char *title, const char *remark)
{
    fprintf(pen->stream, pen->colour ? "\033[1m%s" PLAIN ": %s\n" : "%s: %s\n", title, remark);
}

static void draw_panel(const struct pen *pen, const struct picture *picture, enum panel panel)
{
    const struct grid *grid = &picture->panels[panel];
    if (grid_rows(grid) == 0)
        return;
    draw_heading(pen, picture_panel_title(panel).text, picture_panel_scale(picture, panel).text);
    for (size_t row = 0; row < grid_rows(grid); row++) {
        fprintf(pen->stream, "%10s  ", format_size(picture_row_offset(picture, panel, row)).text);
        for (size_t column = 0; column < COLUMNS; column++)
            draw_cell(pen, grid_look(grid, row, column));
        fputc('\n', pen->stream);
    }
    fputc('\n', pen->stream);
}

static void draw_legend_entry(struct pen *pen, struct look look, const char *meaning,
                              const char *size)
{
    fputs(pen->legend_entries % LEGEND_COLUMNS ? "      " : "  ", pen->stream);
    draw_cell(pen, look);
    if (size)
        fprintf(pen->stream, " %-21s%10s", meaning, size);
    else
        fprintf(pen->stream, " %s", meaning);
    if (++pen->legend_entries % LEGEND_COLUMNS == 0 || !size)
        fputc('\n', pen->stream);
}

static void draw_legend(struct pen *pen, const struct picture *picture)
{
    for (const struct use_style *style = use_styles; style < use_styles + WIRE_USES; style++)
        if (picture->totals[style->use])
            draw_legend_entry(pen, (struct look){.use = style->use, .level = LOOK_LEVELS},
                              style->meaning, format_size(picture->totals[style->use]).text);
    draw_legend_entry(pen, (struct look){.committed = true}, "free, still in RAM",
                      format_size(picture_free_bytes(picture)).text);
    draw_legend_entry(pen, (struct look){0}, "not in RAM", NULL);
    if (!pen->colour)
        fputs("  A small letter is a cell that is at most half full.\n", pen->stream);
}

void draw_for_terminal(const struct picture *picture, FILE *stream, bool colour)
{
    struct pen pen = {.stream = stream, .colour = colour};
    draw_heading(&pen, printable(arena_label(&picture->arena.arena).text).text,
                 picture_summary(picture).text);
    fputc('\n', stream);
    for (enum panel panel = 0; panel < PANELS; panel++)
        draw_panel(&pen, picture, panel);
    draw_legend(&pen, picture);
}
