/* map: a picture of an arena's heap. */
#include <stdlib.h>
#include <string.h>

#include "client/ctl/command.h"
#include "client/ctl/fatal.h"
#include "client/ctl/labels.h"
#include "client/ctl/map/picture.h"

static void report_cells(struct report *report, const struct grid *grid)
{
    size_t columns = grid->shape.columns;
    report_facts(report, FIELDS(SIZE("cell_bytes", NULL, grid->shape.cell_bytes)));
    report_open_list(report, "cells");
    for (size_t cell = 0; cell < grid_rows(grid) * columns; cell++) {
        struct look look = grid_look(grid, cell / columns, cell % columns);
        if (look.committed || look.level)
            report_row(report, FIELDS(OFFSET("offset", NULL, cell * grid->shape.cell_bytes),
                                      TEXT("use", NULL, look.level ? use_label(look.use) : "free"),
                                      SIZE("used_bytes", NULL, look.used_bytes),
                                      FLAG("in_region", NULL, look.in_region)));
    }
    report_close_list(report);
}

static void save_svg(const struct picture *picture, const char *path)
{
    FILE *file = fopen(path, "we");
    if (!file)
        die_of_errno("open", path);
    draw_as_svg(picture, file);
    if (ferror(file) || fclose(file) != 0)
        die_of_errno("write", path);
}

static int run_map(struct invocation *call)
{
    struct report *report = &call->report;
    bool as_text = !call->svg_path && !report->as_json;
    struct picture picture;
    picture_take(&picture, &call->remote, &call->arena, as_text ? terminal_shapes : svg_shapes);

    if (as_text)
        draw_for_terminal(&picture, report->stream, report->colour);
    else if (!call->svg_path)
        report_cells(report, &picture.panels[PANEL_ARENA]);
    else if (strcmp(call->svg_path, "-") == 0)
        draw_as_svg(&picture, report->stream);
    else
        save_svg(&picture, call->svg_path);

    picture_release(&picture);
    return EXIT_SUCCESS;
}

const struct command map_command = {
    .name = "map",
    .operands = "ARENA",
    .options = OPTION_JSON | OPTION_SVG,
    .summary = "Draw an arena's heap, coloured by use",
    .details = "Draws the whole arena, then enlarges the regions that hold its small blocks. A "
               "cell takes the colour of its main use, and its bar shows how full it is.",
    .example = "sbhctl map frames --svg frames.svg",
    .run = run_map,
};
