// A second client, which works beside the one that is measured.
#pragma once

#include <atomic>
#include <optional>

#include "harness/process.hpp"
#include "harness/timing.hpp"

// A process that attaches, runs `prepare`, and then sleeps with all that it holds.
template <class Heap> class Holder
{
  public:
    template <class Prepare> Holder(const typename Heap::Place &place, Prepare prepare)
    {
        ready->expect(2);
        process.emplace([&] {
            Heap heap(place);
            prepare(heap);
            ready->wait();
            pause();
        });
        ready->wait();
    }

    void kill() const
    {
        ::kill(process->pid(), SIGKILL);
    }

  private:
    Shared<Barrier> ready;
    std::optional<Child> process;
};

// A process that repeats a step, with a pause in between, and keeps the longest time that one took.
class Bystander
{
  public:
    // `body` sets itself up and then calls repeat().
    explicit Bystander(const std::function<void(Bystander &)> &body) : process([&] { body(*this); })
    {
        while (!state->started)
            if (process.ends_within(1))
                process.join();
    }

    template <class Step> void repeat(Step step)
    {
        step();
        for (state->started = true; !state->stopped; usleep(100))
            state->longest = std::max(state->longest, time_of(step));
    }

    double longest_step()
    {
        state->stopped = true;
        process.join();
        return state->longest;
    }

  private:
    struct State {
        std::atomic<bool> started, stopped;
        double longest;
    };
    Shared<State> state;
    Child process;
};
