#include "daemon/server/vigil.h"

#include <event2/event_struct.h>
#include <sys/inotify.h>
#include <unistd.h>

/* The kernel reports a last close just before it drops the locks, so each report starts a run of
 * looks at doubling intervals. */
#define FIRST_DELAY_US 250
#define WATCH_AFTER_US 8000
#define LAST_DELAY_US 512000

/* One for each attachment's index. It outlasts the attachment, so that it never has to fail. */
struct vigil {
    struct event timer;
    uint64_t key; /* of the attachment that it is kept for */
    int watch;
    int delay_us;
};

static struct event_base *events;
static struct vigil vigils[ATTACHMENTS_MAX];
static int inotify = -1;

static void stop(struct vigil *vigil)
{
    if (event_initialized(&vigil->timer))
        event_del(&vigil->timer);
    if (vigil->watch > 0)
        inotify_rm_watch(inotify, vigil->watch);
    vigil->watch = 0;
}

void vigil_end(struct attachment *attachment)
{
    stop(&vigils[attachment->index]);
}

static void look(evutil_socket_t fd, short what, void *context);

static void look_later(struct vigil *vigil)
{
    if (!event_initialized(&vigil->timer))
        evtimer_assign(&vigil->timer, events, look, vigil);
    /* With no memory to queue the timer, the next look comes at once rather than never. */
    if (event_add(&vigil->timer, &(struct timeval){.tv_usec = vigil->delay_us}) < 0)
        event_active(&vigil->timer, EV_TIMEOUT, 1);
}

static void look(evutil_socket_t fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct vigil *vigil = context;
    struct attachment *attachment = &attachments[vigil - vigils];
    if (!attachment->books || attachment->books->key != vigil->key) {
        stop(vigil);
        return;
    }
    if (vigil->delay_us >= WATCH_AFTER_US && vigil->watch <= 0)
        vigil->watch =
            inotify_add_watch(inotify, segment_path(&attachment->segment).text, IN_CLOSE_WRITE);
    attachment_examine(attachment);
    if (attachment->unmapped) {
        stop(vigil);
    } else if (vigil->delay_us < LAST_DELAY_US || vigil->watch <= 0) {
        look_later(vigil);
        vigil->delay_us = MIN(2 * vigil->delay_us, LAST_DELAY_US);
    }
}

static void restart_looks(struct vigil *vigil)
{
    vigil->delay_us = FIRST_DELAY_US;
    look(-1, 0, vigil);
}

void vigil_begin(struct attachment *attachment)
{
    struct vigil *vigil = &vigils[attachment->index];
    stop(vigil);
    vigil->key = attachment->books->key;
    restart_looks(vigil);
}

static void on_report(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    (void)context;
    struct inotify_event reports[64]; /* a watch on a file reports no name */
    ssize_t size = read(fd, reports, sizeof reports);
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *reports; i++)
        for (uint32_t index = 0; index < root->attachment_end; index++)
            if (vigils[index].watch > 0 &&
                (vigils[index].watch == reports[i].wd || reports[i].mask & IN_Q_OVERFLOW))
                restart_looks(&vigils[index]);
}

bool vigils_start(struct event_base *base)
{
    static struct event *reports;
    events = base;
    /* Where the user has no inotify instance left, the looks just go on. */
    inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (inotify >= 0 &&
        (!(reports = event_new(base, inotify, EV_READ | EV_PERSIST, on_report, NULL)) ||
         event_add(reports, NULL) < 0))
        return false;
    for (uint32_t index = 0; index < root->attachment_end; index++)
        if (attachments[index].books && !attachments[index].session)
            vigil_begin(&attachments[index]);
    return true;
}
