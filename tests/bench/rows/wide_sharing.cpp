// Patterns of many processes and names, each at a usual size and at ten times that.
#include <utility>

#include "peers/boost.hpp"
#include "rows/duet.hpp"
#include "rows/names.hpp"
#include "rows/rows.hpp"

namespace
{

constexpr size_t READERS = 8;

template <class Heap> Sample broadcast(Heap &heap, Ring *rings, size_t readers)
{
    uint64_t serial = 0;
    const auto send_to_all = [&] {
        void *block = stamp(heap.allocate_counted(4 * KiB), serial++);
        for (size_t reader = 0; reader < readers; reader++) {
            heap.retain(block);
            rings[reader].push(heap.give(block));
        }
        heap.release(block);
    };
    Sample sample = steady(send_to_all);
    for (size_t reader = 0; reader < readers; reader++)
        rings[reader].push(Ring::END);
    return sample.divide(static_cast<double>(readers));
}

template <class Heap> Sample fan_out(size_t readers)
{
    const typename Heap::Place place{};
    const Shared<std::array<Ring, 10 * READERS>> rings;
    const Shared<Sample> sample;
    const Shared<Barrier> barrier;
    barrier->expect(readers + 1);
    run_processes(readers + 1, [&](size_t index) {
        Heap heap(place);
        barrier->wait();
        if (index == readers)
            *sample = broadcast(heap, rings->data(), readers);
        else
            drain(heap, rings->at(index), [](Heap &own, void *block) { own.release(block); });
    });
    return *sample;
}

template <class Heap> Sample out_of_order(size_t window)
{
    std::vector<void *> held;
    Random random;
    return stream_handles<Heap>([&](Heap &heap, void *block) {
        if (held.size() < window)
            held.push_back(block);
        else
            heap.free(std::exchange(held[random.below(window)], block));
    });
}

} // namespace

Rows wide_sharing_rows()
{
    return {
        wide_row("fan-out", "Fan-out of 4 KiB to 8 processes; time for a delivery",
                 each_scaled<Sbh, Boost>(READERS, []<class H>(size_t n) { return fan_out<H>(n); })),
        wide_row(
            "out-of-order", "A consumer holds 1,000 blocks and frees them in random order",
            each_scaled<Sbh, Boost>(1000, []<class H>(size_t n) { return out_of_order<H>(n); })),
        wide_row(
            "oversubscribed", "Churn in 2 processes for each core, 1,000 slots each",
            each_scaled<Sbh, Boost>(2 * cpu_count(),
                                    []<class H>(size_t n) { return churn_together<H>(n, 1000); })),
        wide_row("clients", "Churn in 100 clients, 100 slots each",
                 each_scaled<Sbh, Boost>(
                     100, []<class H>(size_t n) { return churn_together<H>(n, 100); }),
                 1),
        wide_row(
            "many-names", "A name's life among 100,000 names",
            each_scaled<Sbh, Boost>(100'000, []<class H>(size_t n) { return name_cycle<H>(n); }),
            1),
    };
}
