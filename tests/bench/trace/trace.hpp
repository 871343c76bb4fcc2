// A real program's allocations, in a form that any heap can replay.
#pragma once

#include "harness/process.hpp"

struct Trace {
    // Gives the block in `slot` a new size. Size 0 is an empty slot.
    struct Step {
        size_t slot, size;
    };

    // Runs the command under the recorder, once in a run, and takes its busiest process.
    Trace(const std::string &name, const std::function<Command()> &prepare);

    std::vector<Step> steps; // they leave every slot empty
    size_t slot_count = 0;
    size_t peak_bytes = 0;
    size_t steps_to_peak = 0;
};
