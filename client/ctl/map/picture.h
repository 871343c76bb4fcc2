/* What a map shows, whatever it is drawn on: the whole arena, then its regions enlarged. */
#pragma once

#include <stdio.h>

#include "client/ctl/map/grid.h"
#include "client/ctl/remote.h"

enum panel { PANEL_ARENA, PANEL_REGIONS, PANELS };

struct picture {
    struct wire_arena arena;
    struct grid panels[PANELS]; /* the second has the regions end to end */
    uint64_t *regions;          /* their offsets, rising */
    size_t region_count;
    size_t current_region; /* that of the last block added */
    uint64_t totals[LAYERS];
};

struct use_style {
    char letter;
    int terminal_colour; /* among xterm's 256 */
    const char *svg_colour;
    const char *meaning;
    enum wire_use use;
};

/* In the legend's order. */
extern const struct use_style use_styles[WIRE_USES];
const struct use_style *style_of(enum wire_use use);

/* Dies on failure. */
void picture_take(struct picture *picture, struct remote *remote,
                  const struct wire_arena_name *arena, const struct grid_shape shapes[PANELS]);
void picture_release(struct picture *picture);

/* The arena's offset at which a row of a panel starts. */
uint64_t picture_row_offset(const struct picture *picture, enum panel panel, size_t row);

/* Committed bytes of the heap that are in no block. */
uint64_t picture_free_bytes(const struct picture *picture);

struct caption {
    char text[200];
};
struct caption picture_summary(const struct picture *picture);
struct caption picture_panel_title(enum panel panel);
struct caption picture_panel_scale(const struct picture *picture, enum panel panel);

extern const struct grid_shape terminal_shapes[PANELS];
void draw_for_terminal(const struct picture *picture, FILE *stream, bool colour);

extern const struct grid_shape svg_shapes[PANELS];
void draw_as_svg(const struct picture *picture, FILE *stream);
