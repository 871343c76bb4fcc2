// Steady churn, for callgrind to count. usage: sbh-bench-churn SLOTS STEPS
#include <sbh.h>
#include <valgrind/callgrind.h>

#include "rows/churn.hpp"

struct Heap {
    void *allocate(size_t size) const
    {
        return sbh_malloc(arena, size);
    }
    void free(void *block, size_t /*size*/) const
    {
        sbh_free(arena, block);
    }

    sbh_arena *arena = sbh_open("churn", SBH_CREATE, nullptr);
};

int main(int argc, char **argv)
{
    Heap heap;
    if (argc != 3 || heap.arena == nullptr)
        return EXIT_FAILURE;
    const size_t steps = std::stoul(argv[2]);
    Churn<Heap> work(heap, std::stoul(argv[1]));
    work.run(steps);
    CALLGRIND_TOGGLE_COLLECT;
    work.run(steps);
    CALLGRIND_TOGGLE_COLLECT;
}
