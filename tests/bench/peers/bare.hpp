// The least that any allocator could do: a stack for each size, and a word that tells which. It
// checks, shares and gives back nothing, so what its time grows by is the processor's doing.
#pragma once

#include <array>
#include <vector>

#include "harness/process.hpp"
#include "harness/timing.hpp"

class Bare
{
  public:
    static constexpr const char *name = "bare stacks";
    struct Place {
    };

    explicit Bare(const Place & /*place*/)
        : fresh(static_cast<size_t *>(mmap(nullptr, SPAN, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)))
    {
        require(fresh != MAP_FAILED, "mmap");
        madvise(fresh, SPAN, MADV_HUGEPAGE);
    }

    [[gnu::noinline]] void *allocate(size_t size)
    {
        const size_t index = (size + sizeof(size_t) - 1) / GRANULE;
        std::vector<size_t *> &stack = stacks[index];
        size_t *header = fresh;
        if (stack.empty()) {
            fresh += (index + 1) * GRANULE / sizeof(size_t);
        } else {
            header = stack.back();
            stack.pop_back();
        }
        *header = index;
        return header + 1;
    }

    [[gnu::noinline]] void free(void *block, size_t /*size*/ = 0)
    {
        size_t *header = static_cast<size_t *>(block) - 1;
        stacks[*header].push_back(header);
    }

  private:
    static constexpr size_t GRANULE = 16, SPAN = 8 * GiB;

    size_t *fresh;
    std::array<std::vector<size_t *>, KiB / GRANULE> stacks;
};
