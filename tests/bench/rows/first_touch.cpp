// Large new buffers, where the kernel's page faults are nearly all of the cost.
#include "peers/boost.hpp"
#include "peers/sbh.hpp"
#include "rows/churn.hpp"
#include "rows/footprint.hpp"
#include "rows/rows.hpp"

namespace
{

// What a program would do without an allocator: a new memfd for each buffer.
struct Memfd {
    static constexpr const char *name = "memfd";
    struct Place {
    };

    explicit Memfd(const Place & /*place*/)
    {
    }
    static void *allocate(size_t size)
    {
        const int file = memfd_create("buffer", MFD_CLOEXEC);
        require(file >= 0 && ftruncate(file, static_cast<off_t>(size)) == 0, "memfd_create");
        void *buffer = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        require(buffer != MAP_FAILED, "mmap");
        close(file);
        return buffer;
    }
};

// A program that says it is going to fill its buffers.
struct SbhPopulated : Sbh {
    static constexpr const char *name = "sbh_populate";
    using Sbh::Sbh;

    void *allocate(size_t size)
    {
        void *block = Sbh::allocate(size);
        require(sbh_populate(arena, block, size) == 0, "sbh_populate");
        return block;
    }
};

template <class Heap> Sample allocate_and_fill(size_t size, size_t count)
{
    Solo<Heap> solo;
    const double time = time_of([&] {
        for (size_t i = 0; i < count; i++)
            touch(std::memset(solo.heap.allocate(size), 1, size));
    });
    return {per(time / MICROSECOND, count * size / MiB)};
}

template <class Heap> Sample sparse_use()
{
    Weighed<Heap> weighed;
    char *block = static_cast<char *>(weighed.heap.allocate(GiB));
    for (size_t at = 0; at < GiB; at += 4 * MiB)
        touch(block + at);
    return {weighed.bytes() / MiB};
}

Row fill_row(const std::string &name, const std::string &what, size_t size, size_t count = 1)
{
    return {.name = name,
            .title = "Allocate and fill " + what,
            .unit = "µs/MiB",
            .contenders = each<Sbh, SbhPopulated, Boost, Memfd>(
                [size, count]<class H>() { return allocate_and_fill<H>(size, count); }),
            .targets = {{Target::FASTER, 1, {"memfd"}}},
            .rounds = size < GiB ? 5 : 3,
            .warm_mib = count * size / MiB + 256};
}

} // namespace

Rows first_touch_rows()
{
    return {
        fill_row("touch-4m", "a first 4 MiB", 4 * MiB),
        fill_row("touch-64m", "a first 64 MiB", 64 * MiB),
        fill_row("touch-1g", "a first 1 GiB", GiB),
        fill_row("touch-series", "16 new buffers of 8 MiB in turn", 8 * MiB, 16),
        {.name = "touch-sparse",
         .title = "Memory taken by 1 GiB with one byte in each 4 MiB written",
         .unit = "MiB",
         .contenders = each<Sbh, Boost>([]<class H>() { return sparse_use<H>(); }),
         .rounds = 1},
    };
}
