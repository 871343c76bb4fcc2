// The life of a name, in an arena that already has many.
#pragma once

#include "peers/sbh.hpp"
#include "rows/churn.hpp"

template <class Heap> void add_names(Solo<Heap> &solo, size_t count)
{
    // This part is not timed, and round trips are several times faster within one core.
    const auto for_both = [&](auto apply) {
        apply(0);
        if constexpr (std::is_same_v<Heap, Sbh>)
            apply(Daemon::pid());
    };
    for_both([](pid_t pid) { pin_to_cpu(0, pid); });
    for (size_t i = 0; i < count; i++)
        solo.heap.create_named(("object-" + std::to_string(i)).c_str(), 64);
    for_both(unpin);
}

template <class Heap> Sample name_cycle(size_t existing)
{
    Solo<Heap> solo;
    add_names(solo, existing);
    Random random;
    return steady_with_tails([&] {
        const std::string key = "object-" + std::to_string(random.below(existing)) + "+";
        solo.heap.create_named(key.c_str(), 64);
        solo.heap.visit_named(key.c_str());
        solo.heap.remove_named(key.c_str());
    });
}
