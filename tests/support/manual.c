#include "tests/support/manual.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/files.h"
#include "tests/support/require.h"

/* Reads "1,024" or "2 MiB", and moves past the digits. */
static uint64_t read_number(const char **text)
{
    static const char *const units[] = {" KiB", " MiB", " GiB", " TiB"};
    uint64_t number = 0;
    for (; isdigit((unsigned char)**text) || **text == ','; ++*text)
        if (**text != ',')
            number = number * 10 + (uint64_t)(**text - '0');
    for (size_t i = 0; i < sizeof units / sizeof units[0]; i++)
        if (strncmp(*text, units[i], strlen(units[i])) == 0)
            return number << (10 * (i + 1));
    return number;
}

uint64_t manual_cell(const char *row, enum manual_column column)
{
    char *page = file_read(SOURCE_DIR "/docs/man/sbh.7.scd", NULL);
    const char *at = strstr(page, path_format("\n|  %s\n", row).text);
    if (!at)
        FAIL("sbh(7) has no row \"%s\"", row);
    for (unsigned line = 0; line <= column; line++)
        at = strchrnul(at + 1, '\n');
    REQUIRE(*at++ == '\n' && *at == ':');
    uint64_t number = 0;
    while (*at && *at != '\n') {
        if (isdigit((unsigned char)*at))
            number = read_number(&at);
        else
            at++;
    }
    free(page);
    REQUIRE(number > 0);
    return number;
}

uint64_t manual_limit(const char *row)
{
    return manual_cell(row, 0);
}
