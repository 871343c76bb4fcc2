// The life of a name, in an arena that already has many.
#pragma once

#include "peers/sbh.hpp"
#include "rows/churn.hpp"

// Where the daemon runs decides the cost of a round trip, so it is not left to the scheduler.
template <class Heap> Sample name_cycle(size_t existing)
{
    Solo<Heap> solo;
    if constexpr (std::is_same_v<Heap, Sbh>)
        pin_to_cpu(0, Daemon::pid());
    pin_to_cpu(0); // the faster way, for the part that is not timed
    for (size_t i = 0; i < existing; i++)
        solo.heap.create_named(("object-" + std::to_string(i)).c_str(), 64);
    pin_to_cpu(1);
    Random random;
    return steady_with_tails([&] {
        const std::string key = "object-" + std::to_string(random.below(existing)) + "+";
        solo.heap.create_named(key.c_str(), 64);
        solo.heap.visit_named(key.c_str());
        solo.heap.remove_named(key.c_str());
    });
}
