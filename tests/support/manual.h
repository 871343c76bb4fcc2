/* The limits that sbh(7) states, so that tests hold the page and the code to each other. */
#pragma once

#include <stdint.h>

/* A row's cells after its heading. The table of counts has these two. */
enum manual_column { FOR_A_USER, IN_ALL };

/* The last number in a cell, times its unit if it has one: "1 to 255 bytes", "24 TiB". */
uint64_t manual_cell(const char *row, enum manual_column column);

/* The same, in a row that has one cell. */
uint64_t manual_limit(const char *row);
