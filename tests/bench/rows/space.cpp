// How much memory is used, and whether it comes back.
#include "peers/boost.hpp"
#include "peers/iceoryx.hpp"
#include "peers/private_heap.hpp"
#include "peers/sbh.hpp"
#include "rows/churn.hpp"
#include "rows/footprint.hpp"
#include "rows/rows.hpp"

namespace
{

constexpr unsigned RETURN_WITHIN_S = 5;

template <class Heap> Sample memory_per_live_byte()
{
    constexpr size_t BLOCKS = 1'000'000;
    Weighed<Heap> weighed;
    Churn<Heap, Filled<Small>> work(weighed.heap, BLOCKS);
    work.run(2 * BLOCKS);
    double live = 0;
    for (const Slot &slot : work.slots)
        live += static_cast<double>(slot.size);
    return {(weighed.bytes() - BLOCKS * sizeof(Slot)) / live};
}

template <class Recipe, class Heap> Slot *allocate_bytes(Heap &heap, Slot *slot, size_t bytes)
{
    Random random;
    for (size_t done = 0; done < bytes; done += (slot++)->size)
        *slot = Filled<Recipe>::make(heap, random);
    return slot;
}

// A quarter in small blocks, a quarter in middling ones and half in large ones. The client stays
// attached and makes no call after its last free.
template <class Heap> Sample held_after_free()
{
    std::vector<Slot> slots(GiB / 4 / 256);
    Weighed<Heap> weighed;
    Slot *end = allocate_bytes<Small>(weighed.heap, slots.data(), GiB / 4);
    end = allocate_bytes<Uniform<KiB, 256 * KiB>>(weighed.heap, end, GiB / 4);
    end = allocate_bytes<Uniform<MiB, 16 * MiB>>(weighed.heap, end, GiB / 2);
    for (const Slot *slot = slots.data(); slot != end; slot++)
        weighed.heap.free(slot->block, slot->size);
    sleep(RETURN_WITHIN_S);
    return {100 * weighed.bytes() / GiB};
}

Sample resident_mib(pid_t pid)
{
    return {status_bytes(pid, "VmRSS") / MiB};
}

Sample idle_memory()
{
    Solo<Sbh> solo;
    solo.heap.allocate(64);
    return resident_mib(Daemon::pid());
}

Sample cpu_in_a_second(pid_t pid)
{
    const double before = cpu_time_ns(pid);
    sleep(1);
    return {(cpu_time_ns(pid) - before) / MICROSECOND};
}

Sample idle_cpu()
{
    Solo<Sbh> solo;
    Churn<Sbh>(solo.heap, 1000).run(10'000);
    sleep(RETURN_WITHIN_S);
    return cpu_in_a_second(Daemon::pid());
}

} // namespace

Rows space_rows()
{
    return {
        {.name = "memory-churn",
         .title = "Memory per live byte: churn of a million blocks, 16 to 1016 B",
         .unit = "B",
         .contenders =
             each<Sbh, Boost, Glibc, Mimalloc>([]<class H>() { return memory_per_live_byte<H>(); }),
         .targets = {{Target::AT_MOST, 1.2}},
         .rounds = 1},
        {.name = "memory-returned",
         .title = "Still held 5 s after freeing 1 GiB",
         .unit = "%",
         .contenders = each<Sbh, Boost>([]<class H>() { return held_after_free<H>(); }),
         .targets = {{Target::AT_MOST, 2}},
         .rounds = 1},
        {.name = "idle-memory",
         .title = "Resident memory of an idle daemon",
         .unit = "MiB",
         .contenders = {{"sbh", idle_memory},
                        {"iceoryx", [] { return resident_mib(Roudi().pid()); }}},
         .targets = {{Target::AT_MOST, 8}},
         .rounds = 1},
        {.name = "idle-cpu",
         .title = "CPU time of an idle daemon in one second",
         .unit = "µs",
         .contenders = {{"sbh", idle_cpu},
                        {"iceoryx", [] { return cpu_in_a_second(Roudi().pid()); }}},
         .targets = {{Target::AT_MOST, 0}},
         .rounds = 1},
    };
}
