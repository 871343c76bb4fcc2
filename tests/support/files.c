#include "tests/support/files.h"

#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/support/require.h"

struct path path_format(const char *format, ...)
{
    struct path path;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    REQUIRE(length >= 0 && (size_t)length < sizeof path.text);
    return path;
}

char *file_read(const char *path, size_t *size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        FAIL("cannot open %s", path);
    char *text = NULL;
    size_t length = 0;
    FILE *copy = open_memstream(&text, &length);
    REQUIRE(copy);
    char chunk[16384];
    while (!feof(file) && !ferror(file)) {
        size_t count = fread(chunk, 1, sizeof chunk, file);
        REQUIRE(fwrite(chunk, 1, count, copy) == count);
    }
    REQUIRE(fclose(copy) == 0 && fclose(file) == 0);
    if (size)
        *size = length;
    return text;
}

bool file_contains(const char *path, const char *text)
{
    char *contents = file_read(path, NULL);
    bool found = strstr(contents, text) != NULL;
    free(contents);
    return found;
}

void file_write(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "we");
    REQUIRE(file);
    REQUIRE(fwrite(bytes, 1, size, file) == size);
    REQUIRE(fclose(file) == 0);
}

struct path scratch_create(void)
{
    struct path directory = {"/tmp/sbh-test-XXXXXX"};
    REQUIRE(mkdtemp(directory.text));
    REQUIRE(chmod(directory.text, 0755) == 0);
    return directory;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

void scratch_remove(const char *directory)
{
    REQUIRE(nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}
