/* Aligned columns for people. The first row's fields give the columns. */
#pragma once

#include <stdio.h>

#include "client/ctl/field.h"

struct table;

struct table *table_new(FILE *stream, bool colour, const struct field *first_row);
void table_add_row(struct table *table, const struct field *row);

/* Prints what is left of the table, and frees it. */
void table_finish(struct table *table);
