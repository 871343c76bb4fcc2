#include "daemon/arena/token.h"

#include <fcntl.h>
#include <unistd.h>

#include "daemon/arena/quota.h"
#include "daemon/store.h"

#define TRIM_ENTRIES (LARGEST_PAGE / sizeof(uint64_t))

/* Each description locks the byte whose number is its enum wire_open_fd. */
static struct flock lock_on(enum wire_open_fd which, short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = which, .l_len = 1};
}

bool token_is_mapped(const struct segment *token, enum wire_open_fd which)
{
    struct flock lock = lock_on(which, F_WRLCK);
    return fcntl(token->fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

enum outcome token_open(const struct segment *token, int fds[2])
{
    for (enum wire_open_fd which = WIRE_FD_FAMILY_TOKEN; which <= WIRE_FD_OWN_TOKEN; which++) {
        struct flock lock = lock_on(which, F_RDLCK);
        fds[which] = segment_reopen(token, O_RDWR);
        if (fds[which] >= 0 && fcntl(fds[which], F_OFD_SETLK, &lock) == 0)
            continue;
        refuse_for_lack_of("a descriptor for an attachment");
        for (int opened = 0; opened <= (int)which; opened++)
            if (fds[opened] >= 0)
                close(fds[opened]);
        return REFUSED;
    }
    return DONE;
}

enum outcome token_create(struct segment *token, uint32_t index, int fds[2])
{
    *token = (struct segment){.fd = -1};
    if (!segment_create(token, "sbh-token", sizeof(struct token)) ||
        !store_keep(STORED_TOKEN, index, token->fd))
        refuse_for_lack_of("shared memory for an attachment");
    else if (token_open(token, fds) == DONE)
        return DONE;
    store_close_segment(STORED_TOKEN, index, token);
    return REFUSED;
}

static void punch_entries(void *context)
{
    const struct attachment *attachment = context;
    uint64_t place = attachment->trimmed_count % RELEASED_PINS / TRIM_ENTRIES * TRIM_ENTRIES;
    segment_punch_at(&attachment->segment, &attachment->token->released[place], LARGEST_PAGE);
}

static void finish_trim(void *context)
{
    struct attachment *attachment = context;
    attachment->trimmed_count = round_down(attachment->trimmed_count, TRIM_ENTRIES) + TRIM_ENTRIES;
    if (attachment->books)
        token_trim(attachment);
    else
        token_discard(attachment);
}

void token_trim(struct attachment *attachment)
{
    if (!attachment->chore.is_running &&
        attachment->books->released_count / TRIM_ENTRIES > attachment->trimmed_count / TRIM_ENTRIES)
        chore_start(&attachment->chore, punch_entries, finish_trim, attachment);
}

bool token_has_room(const struct attachment *attachment)
{
    const struct attachment_books *books = attachment->books;
    return books->released_count + books->pins <
           round_down(attachment->trimmed_count, TRIM_ENTRIES) + RELEASED_PINS;
}

void token_discard(struct attachment *attachment)
{
    if (attachment->chore.is_running)
        return;
    quota_add(root->attachments[attachment->index].uid, QUOTA_ATTACHMENTS, -1);
    store_close_segment(STORED_TOKEN, attachment->index, &attachment->segment);
}
