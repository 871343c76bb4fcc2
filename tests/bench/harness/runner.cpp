#include "harness/runner.hpp"

#include <stdexcept>

#include "harness/process.hpp"
#include "harness/scratch.hpp"
#include "harness/timing.hpp"

volatile std::sig_atomic_t interrupted;

namespace
{

constexpr int TIME_LIMIT_S = 40;

// A hypervisor may take back a guest's free pages, and charge several faults' time for the next
// use of each. Using them just before puts every contender on the footing of real hardware.
void warm_free_memory(size_t size)
{
    constexpr int FLAGS = MAP_PRIVATE | MAP_ANONYMOUS;
    void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, FLAGS, -1, 0);
    require(memory != MAP_FAILED, "mmap");
    madvise(memory, size, MADV_HUGEPAGE);
    madvise(memory, size, MADV_POPULATE_WRITE);
    munmap(memory, size);
}

// Each sample gets a process of its own, so that no contender inherits another's state.
Sample take_sample(const Contender &contender)
{
    reset_failure();
    const Shared<Sample> sample;
    Child child([&] { *sample = contender.run(); });
    if (!child.ends_within(TIME_LIMIT_S * 1000))
        throw std::runtime_error("not done in " + std::to_string(TIME_LIMIT_S) + " s");
    child.join();
    return *sample;
}

void run_once(const Contender &contender, Figures &figures)
{
    try {
        const Sample sample = take_sample(contender);
        figures.values.push_back(sample.value);
        for (size_t i = 0; i < sample.detail_count; i++)
            figures.details[sample.details[i].name.data()].push_back(sample.details[i].value);
    } catch (const std::exception &error) {
        figures = {.contender = figures.contender, .failure = error.what()};
    }
    Scratch::sweep();
    if (interrupted)
        throw std::runtime_error("interrupted");
}

std::optional<double> median_of(const Result &result, const std::string &contender)
{
    for (const Figures &figures : result.figures)
        if (figures.contender == contender && !figures.values.empty())
            return quantile(figures.values, .5);
    return std::nullopt;
}

Verdict judge(const Result &result, const Target &target)
{
    Verdict verdict{target};
    const auto own = median_of(result, target.subject);
    if (!own)
        return verdict;
    double best = 1; // an absolute target has no peer
    for (const std::string &peer : target.peers) {
        const auto figure = median_of(result, peer);
        if (!figure)
            return Verdict{target};
        if (verdict.peer.empty() || *figure < best) {
            best = *figure;
            verdict.peer = peer;
        }
    }
    const bool higher_wins = target.kind == Target::FASTER;
    const double achieved = higher_wins ? best / *own : *own / best;
    verdict.achieved = achieved;
    verdict.met = higher_wins ? achieved >= target.bound : achieved <= target.bound;
    return verdict;
}

} // namespace

Result run_row(const Row &row)
{
    Result result{row};
    for (const Contender &contender : row.contenders)
        result.figures.push_back({contender.name});
    for (int round = 0; round < row.rounds; round++)
        for (size_t i = 0; i < row.contenders.size(); i++)
            if (result.figures[i].failure.empty()) {
                if (row.warm_mib > 0)
                    warm_free_memory(row.warm_mib * MiB);
                run_once(row.contenders[i], result.figures[i]);
            }
    for (const Target &target : row.targets)
        result.verdicts.push_back(judge(result, target));
    return result;
}
