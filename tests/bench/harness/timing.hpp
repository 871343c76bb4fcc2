// Clocks, random numbers and the timing loops that every workload shares.
#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <vector>

#include "harness/row.hpp"

constexpr size_t KiB = 1024, MiB = KiB * KiB, GiB = KiB * MiB;
constexpr double MICROSECOND = 1e3, MILLISECOND = 1e6, SECOND = 1e9;

// How long a steady workload is timed for. Its tail pass takes half as long.
constexpr double WINDOW = 80 * MILLISECOND;

inline double now()
{
    const auto time = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration<double, std::nano>(time).count();
}

inline double per(double total, size_t count)
{
    return total / static_cast<double>(count);
}

template <class Work> double time_of(Work &&work)
{
    const double start = now();
    work();
    return now() - start;
}

// Polls, sleeping in between. False if the time ran out first.
template <class Condition> bool holds_within(double timeout, Condition condition)
{
    const double deadline = now() + timeout;
    while (!condition()) {
        if (now() > deadline)
            return false;
        usleep(2000);
    }
    return true;
}

inline double quantile(std::vector<double> values, double fraction)
{
    const auto rank =
        static_cast<ptrdiff_t>(fraction * static_cast<double>(values.size() - 1) + .5);
    std::nth_element(values.begin(), values.begin() + rank, values.end());
    return values[static_cast<size_t>(rank)];
}

inline Sample with_tails(double value, const std::vector<double> &times)
{
    return Sample{value}.with("p99", quantile(times, .99)).with("p99.9", quantile(times, .999));
}

// Mean time of a step over `duration`. Batches grow until reading the clock costs nothing.
template <class Step> [[gnu::noinline]] double mean_time(Step &step, double duration)
{
    const double start = now();
    double elapsed = 0;
    size_t steps = 0;
    for (size_t batch = 1; elapsed < duration; batch = steps / 8 + 1) {
        for (size_t i = 0; i < batch; i++)
            step();
        steps += batch;
        elapsed = now() - start;
    }
    return per(elapsed, steps);
}

inline long page_faults()
{
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

// A heap is warm once it has all but stopped touching new pages, or after a second.
template <class Step> void warm_up(Step &step)
{
    constexpr long FEW_FAULTS = 400;
    const double deadline = now() + SECOND;
    long before = 0;
    do {
        before = page_faults();
        mean_time(step, WINDOW / 2);
    } while (page_faults() - before > FEW_FAULTS && now() < deadline);
}

template <class Step> Sample steady(Step &&step)
{
    warm_up(step);
    return {mean_time(step, WINDOW)};
}

// As steady(), then a pass that times each step alone. Those times include one clock reading.
template <class Step> Sample steady_with_tails(Step &&step)
{
    const double mean = steady(step).value;
    std::vector<double> times(200'000);
    const double deadline = now() + WINDOW / 2;
    size_t count = 0;
    for (double last = now(); count < times.size() && (count == 0 || last < deadline); count++) {
        step();
        const double time = now();
        times[count] = time - last;
        last = time;
    }
    times.resize(count);
    return with_tails(mean, times);
}

// A linear congruential generator: about a nanosecond a number, and the same for every contender.
class Random
{
  public:
    explicit Random(uint64_t seed = 0) : state(seed * 0x9e3779b97f4a7c15 + 1)
    {
    }
    size_t below(size_t bound) // at most 2^32
    {
        state = state * 6364136223846793005 + 1442695040888963407;
        return (state >> 32) * bound >> 32;
    }
    size_t between(size_t low, size_t high)
    {
        return low + below(high - low + 1);
    }

  private:
    uint64_t state;
};

// Writes a block's first byte, in a way that the compiler cannot drop.
inline void *touch(void *block)
{
    *static_cast<volatile char *>(block) = 1;
    return block;
}
