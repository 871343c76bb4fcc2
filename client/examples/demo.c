/* The three processes of demo.sh: one sends a file, one receives it, and one is killed. */
#include "example.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

enum { HELD_BLOCKS = 1000, HELD_BLOCK_BYTES = 64 * 1024 };

static sbh_channel *open_channel(sbh_arena *arena, int flags)
{
    sbh_channel *channel = sbh_channel_open(arena, "files", 0, flags);
    check(channel != NULL);
    return channel;
}

static void report(sbh_arena *arena, const char *verb, const void *block)
{
    (void)fprintf(stderr, "Process %d %s %zd bytes at offset %#" PRIx64 ".\n", getpid(), verb,
                  sbh_size(arena, block), sbh_offset(arena, block));
}

static void send_stdin(sbh_arena *arena)
{
    struct stat file;
    if (fstat(STDIN_FILENO, &file) < 0)
        err(1, "cannot measure the file");
    size_t size = (size_t)file.st_size;
    char *block = sbh_malloc(arena, size);
    check(block != NULL);
    bool is_whole = fread(block, 1, size, stdin) == size && getchar() == EOF;
    if (ferror(stdin))
        err(1, "cannot read the file");
    if (!is_whole)
        errx(1, "the file does not have the %zu bytes that its size says", size);
    report(arena, "sends", block);
    check(sbh_send(open_channel(arena, SBH_CREATE | SBH_SEND), block, 0) == 0);
}

static void receive_to_stdout(sbh_arena *arena)
{
    const char *block = sbh_receive(open_channel(arena, SBH_RECEIVE), 0);
    check(block != NULL);
    report(arena, "receives", block);
    size_t size = (size_t)sbh_size(arena, block);
    if (fwrite(block, 1, size, stdout) != size || fflush(stdout) == EOF)
        err(1, "cannot write the file");
    check(sbh_free(arena, block) == 0);
}

static void hold_until_killed(sbh_arena *arena)
{
    for (int i = 0; i < HELD_BLOCKS; i++) {
        void *block = sbh_malloc(arena, HELD_BLOCK_BYTES);
        check(block != NULL);
        memset(block, i, HELD_BLOCK_BYTES);
    }
    printf("Process %d holds %d blocks and will never free them.\n", getpid(), HELD_BLOCKS);
    (void)fflush(stdout);
    (void)getchar(); /* so that it ends with the script, if that ends first */
}

int main(int argc, char **argv)
{
    const char *role = argc == 2 ? argv[1] : "";
    void (*play)(sbh_arena *) = strcmp(role, "send") == 0      ? send_stdin
                                : strcmp(role, "receive") == 0 ? receive_to_stdout
                                : strcmp(role, "hold") == 0    ? hold_until_killed
                                                               : NULL;
    if (!play)
        errx(2, "usage: demo send <FILE | demo receive >FILE | demo hold");
    sbh_arena *arena = sbh_open("demo", 0, NULL);
    check(arena != NULL);
    play(arena);
    sbh_close(arena);
    return 0;
}
