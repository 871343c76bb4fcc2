// What clients cost the daemon's one loop, and what a restart costs them.
#include "peers/sbh.hpp"
#include "rows/churn.hpp"
#include "rows/rows.hpp"

namespace
{

// The daemon's CPU time for each of `operations`. The client's CPU time over the daemon's is the
// number of such clients, each busy on a core of its own, that would keep the daemon busy.
template <class Work> Sample daemon_cost(size_t operations, Work work)
{
    const double daemon_before = cpu_time_ns(Daemon::pid());
    const double client_before = cpu_time_ns(getpid());
    work();
    const double client = cpu_time_ns(getpid()) - client_before;
    const double daemon = std::max(cpu_time_ns(Daemon::pid()) - daemon_before, 1.0);
    return Sample{per(daemon, operations)}.with("clients to fill it", client / daemon);
}

Sample cost_of_request()
{
    constexpr size_t REQUESTS = 10'000;
    Solo<Sbh> solo;
    return daemon_cost(REQUESTS, [&] {
        for (size_t i = 0; i < REQUESTS; i++)
            solo.heap.ask_daemon();
    });
}

template <class Recipe> Sample cost_of_lease(size_t blocks)
{
    Solo<Sbh> solo;
    return daemon_cost(blocks, [&] { Churn<Sbh, Recipe>(solo.heap, blocks); });
}

Sample cost_of_churn()
{
    constexpr size_t STEPS = 50'000'000;
    Solo<Sbh> solo;
    Churn<Sbh> work(solo.heap, 10'000);
    work.run(STEPS / 10);
    return daemon_cost(STEPS / 1000, [&] { work.run(STEPS); });
}

// From the kill until a request sent straight after it has been answered.
Sample restart_pause()
{
    const Sbh::Place place(true);
    Sbh heap(place);
    const Churn<Sbh> held(heap, 1'000'000);
    const pid_t victim = Daemon::pid();
    const double start = now();
    require(kill(victim, SIGKILL) == 0, "kill");
    do
        heap.ask_daemon();
    while (Daemon::pid() == victim);
    return {(now() - start) / MILLISECOND};
}

Row cost_row(const std::string &name, const std::string &what, const std::function<Sample()> &run)
{
    return {.name = name,
            .title = "The daemon's CPU for " + what,
            .contenders = {{"sbh", run}},
            .rounds = 3};
}

} // namespace

Rows daemon_rows()
{
    return {
        cost_row("daemon-request", "a request", cost_of_request),
        cost_row("daemon-lease", "a new block of 16 to 1016 B",
                 [] { return cost_of_lease<Small>(1'000'000); }),
        cost_row("daemon-lease-large", "a new block of 1 to 256 KiB",
                 [] { return cost_of_lease<Uniform<KiB, 256 * KiB>>(20'000); }),
        cost_row("daemon-churn", "1,000 steps of steady churn", cost_of_churn),
        {.name = "restart",
         .title = "The pause when the daemon is killed with a million live blocks",
         .unit = "ms",
         .contenders = {{"sbh", restart_pause}},
         .targets = {{Target::AT_MOST, 250}},
         .rounds = 3},
    };
}
