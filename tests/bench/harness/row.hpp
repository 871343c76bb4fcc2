// A row is one workload, the contenders that run it, and what SBH is expected to reach.
#pragma once

#include <array>
#include <cstdio>
#include <functional>
#include <string>
#include <vector>

// What one run of one contender measured. Lower values are better. It is plain data, because it
// comes back from a child process through shared memory.
struct Sample {
    struct Detail {
        std::array<char, 40> name;
        double value;
    };

    double value = 0;
    size_t detail_count = 0;
    std::array<Detail, 4> details{};

    Sample &with(const char *name, double figure)
    {
        Detail &detail = details.at(detail_count++);
        std::snprintf(detail.name.data(), detail.name.size(), "%s", name);
        detail.value = figure;
        return *this;
    }

    Sample &divide(double divisor)
    {
        value /= divisor;
        for (Detail &detail : details)
            detail.value /= divisor;
        return *this;
    }
};

struct Contender {
    std::string name;
    std::function<Sample()> run;
};

struct Target {
    enum Kind {
        FASTER,  // the best peer takes at least `bound` times as long
        WITHIN,  // at most `bound` times the best peer's figure
        SCALES,  // as WITHIN, where the peer is the subject at a tenth of the size
        AT_MOST, // at most `bound`, in the row's unit
    };

    Kind kind;
    double bound;
    std::vector<std::string> peers{};
    std::string subject = "sbh";
};

struct Row {
    std::string name;
    std::string title;
    std::string unit = "ns";
    std::vector<Contender> contenders;
    std::vector<Target> targets{};
    int rounds = 5;
    size_t warm_mib = 256; // of free memory before each turn; see warm_free_memory
    std::string group{};
};

using Rows = std::vector<Row>;

// One contender for each peer, all running the same workload template.
template <class... Peers, class Workload> std::vector<Contender> each(Workload workload)
{
    return {
        Contender{Peers::name, [workload] { return workload.template operator()<Peers>(); }}...};
}

// As each(), at the usual size and, under the name "PEER x10", at ten times that.
template <class... Peers, class Workload>
std::vector<Contender> each_scaled(size_t usual, Workload workload)
{
    auto contenders =
        each<Peers...>([=]<class Peer>() { return workload.template operator()<Peer>(usual); });
    for (const Contender &large : each<Peers...>(
             [=]<class Peer>() { return workload.template operator()<Peer>(10 * usual); }))
        contenders.push_back({large.name + " x10", large.run});
    return contenders;
}

inline Target scales()
{
    return {Target::SCALES, 2, {"sbh"}, "sbh x10"};
}

// SBH should be no slower than Boost at either size, and at most twice as slow at the larger.
inline Row wide_row(const std::string &name, const std::string &title,
                    const std::vector<Contender> &contenders, int rounds = 3)
{
    return {.name = name,
            .title = title,
            .contenders = contenders,
            .targets = {{Target::FASTER, 1, {"boost"}},
                        {Target::FASTER, 1, {"boost x10"}, "sbh x10"},
                        scales()},
            .rounds = rounds};
}
