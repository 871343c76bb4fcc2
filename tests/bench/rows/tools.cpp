// sbhctl: moving files, and reports on a very large arena.
#include <fstream>

#include "harness/scratch.hpp"
#include "peers/sbh.hpp"
#include "rows/bystander.hpp"
#include "rows/churn.hpp"
#include "rows/rows.hpp"

namespace
{

constexpr size_t FILE_MIB = 64;

std::string make_file(size_t mebibytes)
{
    std::string path = Scratch::file();
    const std::string chunk(MiB, 'x');
    std::ofstream file(path);
    for (size_t i = 0; i < mebibytes; i++)
        file << chunk;
    require(file.flush().good(), path.c_str());
    return path;
}

Sample time_command(const Command &command, size_t mebibytes)
{
    return {per(time_of([&] { run_command(command); }) / MICROSECOND, mebibytes)};
}

Sample copy(size_t mebibytes)
{
    return time_command({"cp", make_file(mebibytes), Scratch::file()}, mebibytes);
}

Sample put(const Sbh::Place &place, size_t mebibytes)
{
    return time_command(sbhctl({"put", place.arena, "file", make_file(mebibytes)}), mebibytes);
}

Sample get(const Sbh::Place &place, size_t mebibytes)
{
    put(place, mebibytes);
    return time_command(sbhctl({"get", place.arena, "file", Scratch::file()}), mebibytes);
}

Row file_row(const std::string &verb, Sample (*run)(const Sbh::Place &, size_t))
{
    return {.name = verb,
            .title = "`sbhctl " + verb + "` of 64 MiB, beside `cp` within tmpfs",
            .unit = "µs/MiB",
            .contenders = {{"sbh", [=] { return run({}, FILE_MIB); }},
                           {"cp", [] { return copy(FILE_MIB); }},
                           {"sbh x10", [=] { return run({}, 10 * FILE_MIB); }},
                           {"cp x10", [] { return copy(10 * FILE_MIB); }}},
            .targets = {scales()},
            .rounds = 3,
            .warm_mib = 2560};
}

// Meanwhile another client of the same arena churns, and makes a request every thousand steps.
Sample report(const std::string &verb, unsigned quiet_s)
{
    const Sbh::Place place;
    const Holder<Sbh> holder(place,
                             [](Sbh &heap) { Churn<Sbh, Uniform<16, 112>>(heap, 10'000'000); });
    sleep(quiet_s);
    Bystander bystander([&](Bystander &self) {
        Sbh heap(place);
        Churn<Sbh> work(heap, 1000);
        work.run(10'000);
        self.repeat([&] {
            work.run(1000);
            heap.ask_daemon();
        });
    });
    Sample sample{time_of([&] { run_command(sbhctl({verb, place.arena})); }) / MILLISECOND};
    return sample.with("client's longest wait", bystander.longest_step() / MILLISECOND);
}

Row report_row(const std::string &verb, double bound_ms, unsigned quiet_s = 0)
{
    return {.name = "report-" + verb + (quiet_s > 0 ? "-quiet" : ""),
            .title = "`sbhctl " + verb + "` on ten million blocks, " +
                     (quiet_s > 0 ? std::to_string(quiet_s) + " s" : "straight") +
                     " after their allocation",
            .unit = "ms",
            .contenders = {{"sbh", [=] { return report(verb, quiet_s); }}},
            .targets = {{Target::AT_MOST, bound_ms}},
            .rounds = 1};
}

} // namespace

Rows tool_rows()
{
    return {file_row("put", put),        file_row("get", get),          report_row("stats", 50),
            report_row("stats", 50, 3),  report_row("clients", 10'000), report_row("leaks", 10'000),
            report_row("check", 10'000), report_row("map", 10'000)};
}
