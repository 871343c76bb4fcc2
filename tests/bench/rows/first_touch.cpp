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

template <class Heap> Sample allocate_and_fill(size_t size)
{
    Solo<Heap> solo;
    const double time = time_of([&] { touch(std::memset(solo.heap.allocate(size), 1, size)); });
    return {per(time / MICROSECOND, size / MiB)};
}

template <class Heap> Sample sparse_use()
{
    Weighed<Heap> weighed;
    char *block = static_cast<char *>(weighed.heap.allocate(GiB));
    for (size_t at = 0; at < GiB; at += 4 * MiB)
        touch(block + at);
    return {weighed.bytes() / MiB};
}

Row fill_row(const std::string &name, const std::string &size_text, size_t size)
{
    return {.name = name,
            .title = "Allocate and fill a new " + size_text,
            .unit = "µs/MiB",
            .contenders =
                each<Sbh, Boost, Memfd>([size]<class H>() { return allocate_and_fill<H>(size); }),
            .targets = {{Target::FASTER, 1, {"memfd"}}},
            .rounds = size < GiB ? 5 : 3};
}

} // namespace

Rows first_touch_rows()
{
    return {
        fill_row("touch-4m", "4 MiB", 4 * MiB),
        fill_row("touch-64m", "64 MiB", 64 * MiB),
        fill_row("touch-1g", "1 GiB", GiB),
        {.name = "touch-sparse",
         .title = "Memory taken by 1 GiB with one byte in each 4 MiB written",
         .unit = "MiB",
         .contenders = each<Sbh, Boost>([]<class H>() { return sparse_use<H>(); }),
         .rounds = 1},
    };
}
