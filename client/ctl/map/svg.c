/* The map as SVG. A cell is a bar as tall as it is full, and like cells in a row are one bar. */
#include "client/ctl/labels.h"
#include "client/ctl/map/picture.h"

#define MARGIN 24
#define GRID_LEFT 96
#define GRID_WIDTH 768
#define WIDTH (GRID_LEFT + GRID_WIDTH + MARGIN)
#define HEADER_HEIGHT 68
#define PANEL_TITLE_HEIGHT 36
#define BAR_HEIGHT 16
#define ROW_HEIGHT 20
#define SECTIONS 32 /* of a row; in a region, these are its groups */
#define LEGEND_COLUMNS 3
#define LEGEND_GAP 20
#define LEGEND_ROW_HEIGHT 22
#define LEGEND_PITCH 270
#define LEGEND_ENTRY_WIDTH (GRID_WIDTH - (LEGEND_COLUMNS - 1) * LEGEND_PITCH)

#define PAPER "#ffffff"
#define INK "#1f2933"
#define FAINT_INK "#66727f"
#define FREE_COLOUR "#c9d0d8"
#define ABSENT_COLOUR "#f1f3f5"

const struct grid_shape svg_shapes[PANELS] = {
    [PANEL_ARENA] = {128, 16, PAGE_BYTES},
    [PANEL_REGIONS] = {REGION_BYTES / PAGE_BYTES, 32, PAGE_BYTES},
};

#define TITLE_STYLE "font-size=\"19\" font-weight=\"bold\" fill=\"" INK "\""
#define HEADING_STYLE "font-size=\"14\" font-weight=\"bold\" fill=\"" INK "\""
#define TEXT_STYLE "fill=\"" INK "\""
#define REMARK_STYLE "fill=\"" FAINT_INK "\""
#define FIGURE_STYLE REMARK_STYLE " text-anchor=\"end\""

static void write_escaped(FILE *stream, const char *text)
{
    struct printable_text safe = printable(text);
    for (const char *character = safe.text; *character; character++) {
        if (*character == '<' || *character == '>' || *character == '&')
            fprintf(stream, "&#%d;", *character);
        else
            fputc(*character, stream);
    }
}

static void draw_text(FILE *stream, size_t x, size_t y, const char *style, const char *text)
{
    fprintf(stream, "<text x=\"%zu\" y=\"%zu\" %s>", x, y, style);
    write_escaped(stream, text);
    fputs("</text>\n", stream);
}

static void draw_box(FILE *stream, size_t x, size_t y, size_t width, size_t height,
                     const char *colour)
{
    fprintf(stream, "<rect x=\"%zu\" y=\"%zu\" width=\"%zu\" height=\"%zu\" fill=\"%s\"/>\n", x, y,
            width, height, colour);
}

static void draw_bar(FILE *stream, size_t x, size_t y, size_t width, struct look look)
{
    size_t height = look.level * BAR_HEIGHT / LOOK_LEVELS;
    if (look.committed && height < BAR_HEIGHT)
        draw_box(stream, x, y, width, BAR_HEIGHT - height, FREE_COLOUR);
    if (height > 0)
        draw_box(stream, x, y + BAR_HEIGHT - height, width, height, style_of(look.use)->svg_colour);
}

static bool look_alike(struct look a, struct look b)
{
    return a.use == b.use && a.level == b.level && a.committed == b.committed &&
           a.in_region == b.in_region;
}

static void draw_row(FILE *stream, const struct grid *grid, size_t row, size_t y, bool mark_regions)
{
    size_t columns = grid->shape.columns;
    size_t cell_width = GRID_WIDTH / columns;
    draw_box(stream, GRID_LEFT, y, GRID_WIDTH, BAR_HEIGHT, ABSENT_COLOUR);
    for (size_t first = 0, end = 0; first < columns; first = end) {
        struct look look = grid_look(grid, row, first);
        while (end < columns && look_alike(look, grid_look(grid, row, end)))
            end++;
        size_t x = GRID_LEFT + first * cell_width;
        draw_bar(stream, x, y, (end - first) * cell_width, look);
        if (mark_regions && look.in_region)
            draw_box(stream, x, y + BAR_HEIGHT, (end - first) * cell_width, 2, INK);
    }
}

static size_t panel_height(const struct grid *grid)
{
    return grid_rows(grid) ? PANEL_TITLE_HEIGHT + grid_rows(grid) * ROW_HEIGHT : 0;
}

static void draw_panel(FILE *stream, const struct picture *picture, enum panel panel, size_t top)
{
    const struct grid *grid = &picture->panels[panel];
    size_t y = top + PANEL_TITLE_HEIGHT;
    draw_text(stream, GRID_LEFT, y - 10, HEADING_STYLE, picture_panel_title(panel).text);
    draw_text(stream, GRID_LEFT + GRID_WIDTH, y - 10, FIGURE_STYLE,
              picture_panel_scale(picture, panel).text);
    for (size_t row = 0; row < grid_rows(grid); row++) {
        draw_text(stream, GRID_LEFT - 10, y + row * ROW_HEIGHT + 12, FIGURE_STYLE,
                  format_size(picture_row_offset(picture, panel, row)).text);
        draw_row(stream, grid, row, y + row * ROW_HEIGHT, panel == PANEL_ARENA);
    }
    for (size_t section = 1; section < SECTIONS; section++)
        draw_box(stream, GRID_LEFT + section * GRID_WIDTH / SECTIONS, y, 1,
                 grid_rows(grid) * ROW_HEIGHT, PAPER);
}

struct legend {
    struct legend_entry {
        const char *colour, *meaning;
        struct size_text size;
        bool is_line;
    } entries[WIRE_USES + 3];
    size_t count;
};

static struct legend legend_of(const struct picture *picture)
{
    struct legend legend = {0};
    struct legend_entry *entry = legend.entries;
    for (const struct use_style *style = use_styles; style < use_styles + WIRE_USES; style++)
        if (picture->totals[style->use])
            *entry++ = (struct legend_entry){style->svg_colour, style->meaning,
                                             format_size(picture->totals[style->use]), false};
    *entry++ = (struct legend_entry){FREE_COLOUR, "free, still in RAM",
                                     format_size(picture_free_bytes(picture)), false};
    *entry++ = (struct legend_entry){ABSENT_COLOUR, "not in RAM", {""}, false};
    if (picture->region_count)
        *entry++ = (struct legend_entry){INK, "small-block regions",
                                         format_size(picture->region_count * REGION_BYTES), true};
    legend.count = (size_t)(entry - legend.entries);
    return legend;
}

static void draw_legend(FILE *stream, const struct legend *legend, size_t top)
{
    for (size_t i = 0; i < legend->count; i++) {
        const struct legend_entry *entry = &legend->entries[i];
        size_t x = GRID_LEFT + i % LEGEND_COLUMNS * LEGEND_PITCH;
        size_t y = top + i / LEGEND_COLUMNS * LEGEND_ROW_HEIGHT;
        draw_box(stream, x, entry->is_line ? y + 7 : y, 14, entry->is_line ? 2 : 14, entry->colour);
        draw_text(stream, x + 22, y + 11, TEXT_STYLE, entry->meaning);
        draw_text(stream, x + LEGEND_ENTRY_WIDTH, y + 11, FIGURE_STYLE, entry->size.text);
    }
}

static size_t page_height(const struct picture *picture, const struct legend *legend)
{
    size_t legend_rows = (legend->count + LEGEND_COLUMNS - 1) / LEGEND_COLUMNS;
    size_t height = HEADER_HEIGHT + LEGEND_GAP + legend_rows * LEGEND_ROW_HEIGHT + MARGIN / 2;
    for (enum panel panel = 0; panel < PANELS; panel++)
        height += panel_height(&picture->panels[panel]);
    return height;
}

void draw_as_svg(const struct picture *picture, FILE *stream)
{
    struct legend legend = legend_of(picture);
    size_t height = page_height(picture, &legend);
    fprintf(stream,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
            "viewBox=\"0 0 %d %zu\" font-family=\"Helvetica, Arial, sans-serif\" "
            "font-size=\"12\" shape-rendering=\"crispEdges\">\n",
            WIDTH, height, WIDTH, height);
    draw_box(stream, 0, 0, WIDTH, height, PAPER);
    draw_text(stream, GRID_LEFT, 38, TITLE_STYLE, arena_label(&picture->arena.arena).text);
    draw_text(stream, GRID_LEFT, 58, REMARK_STYLE, picture_summary(picture).text);

    size_t y = HEADER_HEIGHT;
    for (enum panel panel = 0; panel < PANELS; panel++) {
        if (grid_rows(&picture->panels[panel]))
            draw_panel(stream, picture, panel, y);
        y += panel_height(&picture->panels[panel]);
    }
    draw_legend(stream, &legend, y + LEGEND_GAP);
    fputs("</svg>\n", stream);
}
