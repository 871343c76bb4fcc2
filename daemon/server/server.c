#include "daemon/server/server.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/arena/quota.h"
#include "daemon/arena/restart.h"
#include "daemon/arena/revoke.h"
#include "daemon/arena/sweep.h"
#include "daemon/arena/watcher.h"
#include "daemon/server/session.h"
#include "daemon/server/vigil.h"
#include "daemon/store.h"
#include "proto/futex.h"

#define TICK_US 250000
#define ACCEPT_PAUSE (100 * MILLISECOND)
#define ACCEPTS_A_TURN 32
#define EXIT_NOT_FOUND 127
#define EXIT_NOT_RUNNABLE 126
#define EXIT_BY_SIGNAL 128
#define SO_PASSRIGHTS_ 83 /* Linux 6.16 */

static const struct server_options *options;
static struct event_base *events;
static struct event *accepting, *tick;
static struct refusal unusable; /* why the stored books cannot be served, if they cannot */
static pid_t command;
static bool stopping;
static int exit_status;

static struct event *watch(evutil_socket_t what, short kind, event_callback_fn callback,
                           const struct timeval *period)
{
    static struct event *kept[16];
    static size_t count;
    struct event *event = kept[count++] = event_new(events, what, kind, callback, NULL);
    return event && event_add(event, period) == 0 ? event : NULL;
}

static bool pause_accepting(int64_t ns);

static void resume_accepting(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    while (event_add(accepting, NULL) < 0 && !pause_accepting(ACCEPT_PAUSE))
        usleep(ACCEPT_PAUSE / MICROSECOND);
}

static bool pause_accepting(int64_t ns)
{
    struct timeval pause = {.tv_usec = (ns + MICROSECOND - 1) / MICROSECOND};
    return event_base_once(events, -1, EV_TIMEOUT, resume_accepting, NULL, &pause) == 0 &&
           event_del(accepting) == 0;
}

static bool accept_one(int listener)
{
    static int64_t turn;
    int64_t wait = store_wait_ns(&turn);
    if (wait && pause_accepting(wait))
        return false;
    turn = 0;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0 && errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        /* The listener stays readable, so trying again at once would spin. */
        log_limited("cannot accept a connection: %s", strerror(errno));
        pause_accepting(ACCEPT_PAUSE);
    } else if (fd >= 0 && unusable.error) {
        refusal = unusable;
        session_turn_away(fd);
    } else if (fd >= 0) {
        session_accept(fd);
    }
    return fd >= 0;
}

/* At one a turn, a backlog that a flood has filled would keep a newcomer waiting for seconds. */
static void on_connection(evutil_socket_t listener, short what, void *context)
{
    (void)what, (void)context;
    for (int accepted = 0; accepted < ACCEPTS_A_TURN && accept_one(listener); accepted++)
        continue;
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    if (unusable.error)
        return;
    sweep_tick();
    watchers_tick();
    sessions_retry();
    sessions_reassure();
}

static void on_chores(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    chores_finish();
    /* Before the sweep can start the next. */
    sessions_retry();
}

static void on_watchdog(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    sd_notify(false, "WATCHDOG=1");
}

static bool load_config(void)
{
    struct config config = config_defaults();
    char error[WIRE_SENTENCE_MAX];
    if (options->has_config && !config_load(options->config_path, &config, error, sizeof error)) {
        log_line("%s", error);
        return false;
    }
    admin_configure(&config);
    config_release(&config);
    return true;
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    (void)what, (void)context;
    int status;
    if (number == SIGCHLD) {
        if (!command || waitpid(command, &status, WNOHANG) != command)
            return;
        exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_BY_SIGNAL + WTERMSIG(status);
        stopping = true;
    } else if (command) {
        /* The command decides when to end, and is served until it has. */
        kill(command, number);
    } else if (number != SIGHUP) {
        stopping = true;
    } else if (!unusable.error) {
        log_line(load_config() ? "reloaded the configuration" : "kept the old settings");
    }
}

static bool start_events(void)
{
    struct event_config *config = event_config_new();
    if (config) {
        event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
        events = event_base_new_with_config(config);
        event_config_free(config);
    }
    if (!events || evutil_make_socket_nonblocking(options->listener) < 0)
        return false;
    /* Keeps clients from sending descriptors. For older kernels there is unread_discard. */
    setsockopt(options->listener, SOL_SOCKET, SO_PASSRIGHTS_, &(int){0}, sizeof(int));

    static const int signals[] = {SIGTERM, SIGINT, SIGHUP, SIGCHLD};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (!watch(signals[i], EV_SIGNAL | EV_PERSIST, on_signal, NULL))
            return false;
    uint64_t watchdog_us;
    if (sd_watchdog_enabled(false, &watchdog_us) > 0) {
        struct timeval period = {(time_t)(watchdog_us / 3 / 1000000),
                                 (suseconds_t)(watchdog_us / 3 % 1000000)};
        if (!watch(-1, EV_PERSIST, on_watchdog, &period))
            return false;
    }
    int chores = chores_open();
    if (chores < 0 || !watch(chores, EV_READ | EV_PERSIST, on_chores, NULL))
        return false;
    accepting = watch(options->listener, EV_READ | EV_PERSIST, on_connection, NULL);
    tick = watch(-1, 0, on_tick, &(struct timeval){.tv_usec = TICK_US});
    return accepting && tick;
}

/* Exiting would make systemd restart us at once, for ever, or else empty its store. */
static bool stay_without_books(bool resumed)
{
    log_line("%s", refusal.sentence);
    unusable = refusal;
    return resumed && refusal.error != ENOMEM;
}

static bool start_books(void)
{
    bool resumed;
    if (restart_open_books(&resumed) != DONE)
        return stay_without_books(resumed);
    sessions_start(events);
    store_drop_the_rest();
    restart_catch_up();
    if (!vigils_start(events))
        return false;
    if (load_config())
        return true;
    bool supervised = resumed || getenv("NOTIFY_SOCKET");
    if (supervised)
        log_line("serving with the last good settings; mend the file and reload");
    return supervised;
}

static bool start_command(void)
{
    /* It gets what we were started with, not what we changed for ourselves. */
    posix_spawnattr_t attributes;
    sigset_t ignored;
    sigemptyset(&ignored);
    sigaddset(&ignored, SIGPIPE);
    sigaddset(&ignored, SIGXFSZ);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &ignored);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    int error =
        posix_spawnp(&command, options->command[0], NULL, &attributes, options->command, environ);
    posix_spawnattr_destroy(&attributes);
    if (error) {
        log_line("cannot run %s: %s", printable(options->command[0]).text, strerror(error));
        exit_status = error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE;
    }
    return !error;
}

static void raise_descriptor_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < files.rlim_max)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    uint64_t descriptors = store_capacity();
    quota_set(QUOTA_DESCRIPTORS, descriptors - descriptors / 4, descriptors);
}

static void loop(void)
{
    while (!stopping) {
        parts_allow_more();
        if (!unusable.error && sweep_is_busy() && sweep_run())
            sessions_retry();
        if ((sweep_is_awake() || sessions_are_waiting()) && !evtimer_pending(tick, NULL))
            evtimer_add(tick, &(struct timeval){.tv_usec = TICK_US});
        bool busy = !unusable.error && sweep_is_busy();
        event_base_loop(events, EVLOOP_ONCE | (busy ? EVLOOP_NONBLOCK : 0));
    }
}

int server_run(const struct server_options *given)
{
    options = given;
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    if (!start_events()) {
        log_line("cannot start the event loop: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    if (!start_books())
        return EXIT_FAILURE;
    if (options->command && !start_command())
        return exit_status;
    raise_descriptor_limit();
    int told = sd_notifyf(false, "READY=1\nSTATUS=%s", unusable.sentence);
    if (told < 0) {
        log_line("cannot tell the service manager that sbhd is ready: %s", strerror(-told));
        return EXIT_FAILURE;
    }
    loop();
    /* Their lists hang from a mapping, where a leak checker does not look. */
    for (uint32_t index = 0; index < arena_end; index++)
        if (arenas[index])
            census_close(&arenas[index]->census);
    return exit_status;
}
