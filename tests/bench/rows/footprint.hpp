// Memory as the kernel counts it.
#pragma once

#include "harness/process.hpp"
#include "harness/timing.hpp"

// A heap, and the memory that has been taken since just before it was attached: shared pages,
// this process's private pages and, for SBH, the daemon's books and heap.
template <class Heap> struct Weighed {
    typename Heap::Place place{};
    double baseline = total();
    Heap heap{place};

    double bytes() const
    {
        return total() - baseline;
    }

  private:
    double total() const
    {
        return place.shared_bytes() + status_bytes(getpid(), "RssAnon");
    }
};
