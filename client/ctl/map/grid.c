#include "client/ctl/map/grid.h"

#include <stdlib.h>

#include "client/ctl/fatal.h"

static size_t cell_count(const struct grid *grid)
{
    return grid->shape.columns * grid->shape.most_rows;
}

struct grid grid_new(struct grid_shape shape)
{
    struct grid grid = {.shape = shape};
    grid.cells = allocated(calloc(cell_count(&grid), sizeof *grid.cells));
    return grid;
}

void grid_release(struct grid *grid)
{
    free(grid->cells);
}

static void zoom_out(struct grid *grid)
{
    for (size_t i = 1; i < cell_count(grid); i++) {
        for (size_t layer = 0; layer < LAYERS; layer++)
            grid->cells[i / 2].bytes[layer] += grid->cells[i].bytes[layer];
        grid->cells[i] = (struct cell){0};
    }
    grid->shape.cell_bytes *= 2;
}

void grid_add(struct grid *grid, uint64_t offset, uint64_t size, unsigned layer)
{
    uint64_t end = MIN(offset + size, ARENA_SPAN_MAX);
    while (end > cell_count(grid) * grid->shape.cell_bytes)
        zoom_out(grid);
    grid->end = MAX(grid->end, end);

    uint64_t cell_bytes = grid->shape.cell_bytes;
    while (offset < end) {
        uint64_t stop = MIN(end, round_down(offset, cell_bytes) + cell_bytes);
        grid->cells[offset / cell_bytes].bytes[layer] += stop - offset;
        offset = stop;
    }
}

size_t grid_rows(const struct grid *grid)
{
    return round_up(grid->end, grid_row_bytes(grid)) / grid_row_bytes(grid);
}

struct look grid_look(const struct grid *grid, size_t row, size_t column)
{
    const uint64_t *bytes = grid->cells[row * grid->shape.columns + column].bytes;
    uint64_t cell_bytes = grid->shape.cell_bytes;
    struct look look = {.committed = bytes[LAYER_COMMITTED], .in_region = bytes[LAYER_REGION]};
    for (enum wire_use use = 0; use < WIRE_USES; use++) {
        look.used_bytes += bytes[use];
        if (bytes[use] > bytes[look.use])
            look.use = use;
    }
    uint64_t level = (look.used_bytes * LOOK_LEVELS + cell_bytes / 2) / cell_bytes;
    if (look.used_bytes)
        look.level = (unsigned)MIN(MAX(level, 1), LOOK_LEVELS);
    if (bytes[WIRE_USE_DAMAGED]) {
        look.use = WIRE_USE_DAMAGED;
        look.level = LOOK_LEVELS;
    }
    return look;
}
